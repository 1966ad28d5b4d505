"""Makes workers accept only the home's owner, although any local user can reach the server.

The dev server has no authentication, so moorage treats it as storage that strangers can read and
write. Payloads are encrypted, and each message is signed for one workflow and one use.
"""
