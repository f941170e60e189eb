#include <sodium.h>
#include <string.h>

#include "entrant.h"

static const uint8_t iv[16];
static const uint8_t *master;

#define SEALED(encrypt) encrypt(data, data + size, NULL, data, size, NULL, 0, NULL, iv, master)
#define JOB(name, call) \
    static void name(uint8_t *data, size_t size) { call; }

JOB(salsa20, crypto_stream_salsa20_xor(data, data, size, iv, master))
JOB(chacha20, crypto_stream_chacha20_xor(data, data, size, iv, master))
JOB(chacha20poly1305, SEALED(crypto_aead_chacha20poly1305_ietf_encrypt_detached))
JOB(poly1305, crypto_onetimeauth_poly1305(data + size, data, size, master))
JOB(sha256, crypto_hash_sha256(data + size, data, size))
JOB(sha512, crypto_hash_sha512(data + size, data, size))
#ifdef crypto_aead_aegis128l_KEYBYTES
JOB(aegis128l, SEALED(crypto_aead_aegis128l_encrypt_detached))
#else
#define aegis128l NULL
#endif

const char *race_start(void) {
    if (sodium_init() < 0) abort();
    return sodium_version_string();
}

void *race_open(const char *name, enum mode mode, const uint8_t *key, size_t key_bytes) {
#define FIND(job) \
    if (!strcmp(name, #job)) return job;
    master = key;
    FIND(salsa20) FIND(chacha20) FIND(chacha20poly1305) FIND(poly1305) FIND(sha256) FIND(sha512) FIND(aegis128l)
    return NULL;
}

void race_run(void *job, uint8_t *data, size_t size) { ((void (*)(uint8_t *, size_t))job)(data, size); }
