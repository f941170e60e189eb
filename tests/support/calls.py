"""One message through a kernel of each kind."""

from roundsmith.run import Message, answers


def encrypt(kernel, key, blocks):
    return encrypt_many(kernel, [(key, blocks)])[0]


def decrypt(kernel, key, blocks):
    return decrypt_many(kernel, [(key, blocks)])[0]


def encrypt_many(kernel, jobs, function="Enc"):
    return [each.output for each in answers(kernel, function, [Message([text], key) for key, text in jobs])]


def decrypt_many(kernel, jobs):
    return encrypt_many(kernel, jobs, "Dec")


def stream(kernel, key, iv, message, aad=b"", offset=0, *, decrypting=False):
    """The output and the tag. A message in pieces takes one call for each."""
    function = getattr(kernel, "artifact", kernel).exports.bulk(decrypting)
    return answers(kernel, function, [Message(_pieces(message), key, iv, aad, offset)])[0]


def digest(kernel, message, key=b""):
    return answers(kernel, "Update", [Message(_pieces(message), key)])[0].ending


def _pieces(message):
    return [message] if isinstance(message, bytes) else message
