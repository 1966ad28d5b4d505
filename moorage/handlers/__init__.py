"""The signals and queries that workflows answer.

Workflows inherit these classes. They stand apart so that activities, clients and other workflows
can send each message by its method, without importing the workflow that answers it.
"""
