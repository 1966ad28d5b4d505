"""Making workers obey only the owner of the home, though anyone local can reach its server.

The dev server has no authentication, so moorage treats it as storage that strangers can read and
write. Payloads are encrypted, and each message is signed for one workflow and one use.
"""
