#include <openssl/evp.h>
#include <openssl/provider.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

#include "entrant.h"

static const uint8_t iv[16];

struct state {
    enum mode mode;
    const uint8_t *key;
    int sha2_bits;
    EVP_CIPHER_CTX *cipher;
    EVP_MAC_CTX *mac;
    EVP_MD_CTX *hash;
};

const char *race_start(void) {
    OSSL_PROVIDER_load(NULL, "default");
    OSSL_PROVIDER_load(NULL, "legacy");
    return OpenSSL_version(OPENSSL_VERSION_STRING);
}

void *race_open(const char *name, enum mode mode, const uint8_t *key, size_t key_bytes) {
    static const char *const ENDINGS[] = {"-ECB", "-CTR", "-CBC", "", ""};
    struct state *s = calloc(1, sizeof *s);
    s->mode = mode, s->key = key;
    if (mode == HASH) {
        sscanf(name, "SHA2-%d", &s->sha2_bits);
        return EVP_DigestInit_ex2(s->hash = EVP_MD_CTX_new(), EVP_MD_fetch(NULL, name, NULL), NULL) ? s : NULL;
    }
    if (mode == MAC) return (s->mac = EVP_MAC_CTX_new(EVP_MAC_fetch(NULL, name, NULL))) ? s : NULL;
    char whole[64];
    snprintf(whole, sizeof whole, "%s%s", name, ENDINGS[mode]);
    EVP_CIPHER *found = EVP_CIPHER_fetch(NULL, whole, NULL);
    if (!found || !EVP_EncryptInit_ex2(s->cipher = EVP_CIPHER_CTX_new(), found, key, iv, NULL)) return NULL;
    if (mode < STREAM) EVP_CIPHER_CTX_set_padding(s->cipher, 0);
    return s;
}

/* For SHA-2, its older functions are quicker on a short message. */
static void hash(struct state *s, uint8_t *data, size_t size) {
    SHA256_CTX narrow;
    SHA512_CTX wide;
    if (s->sha2_bits == 256)
        SHA256_Init(&narrow), SHA256_Update(&narrow, data, size), SHA256_Final(data + size, &narrow);
    else if (s->sha2_bits == 512)
        SHA512_Init(&wide), SHA512_Update(&wide, data, size), SHA512_Final(data + size, &wide);
    else
        EVP_DigestInit_ex2(s->hash, NULL, NULL), EVP_DigestUpdate(s->hash, data, size),
            EVP_DigestFinal_ex(s->hash, data + size, NULL);
}

void race_run(void *state, uint8_t *data, size_t size) {
    struct state *s = state;
    int written;
    if (s->mode == HASH) {
        hash(s, data, size);
    } else if (s->mode == MAC) {
        EVP_MAC_init(s->mac, s->key, 32, NULL);
        EVP_MAC_update(s->mac, data, size);
        EVP_MAC_final(s->mac, data + size, &(size_t){0}, 16);
    } else {
        if (s->mode >= STREAM) EVP_EncryptInit_ex2(s->cipher, NULL, NULL, iv, NULL);
        EVP_EncryptUpdate(s->cipher, data, &written, data, size);
        if (s->mode != SEAL) return;
        EVP_EncryptFinal_ex(s->cipher, data + size, &written);
        EVP_CIPHER_CTX_ctrl(s->cipher, EVP_CTRL_AEAD_GET_TAG, 16, data + size);
    }
}
