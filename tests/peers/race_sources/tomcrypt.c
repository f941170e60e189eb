#include <tomcrypt.h>

#include "entrant.h"

struct state {
    enum mode mode;
    union {
        symmetric_ECB ecb;
        symmetric_CTR ctr;
    };
};

const char *race_start(void) {
    register_all_ciphers();
    return SCRYPT;
}

void *race_open(const char *cipher, enum mode mode, const uint8_t *key, size_t key_bytes) {
    static const uint8_t iv[16];
    struct state *s = calloc(1, sizeof *s);
    s->mode = mode;
    int index = find_cipher(cipher);
    if (mode > CTR) return NULL;
    if (mode == ECB) return ecb_start(index, key, key_bytes, 0, &s->ecb) ? NULL : s;
    return ctr_start(index, iv, key, key_bytes, 0, CTR_COUNTER_BIG_ENDIAN, &s->ctr) ? NULL : s;
}

void race_run(void *state, uint8_t *data, size_t size) {
    struct state *s = state;
    if (s->mode == ECB)
        ecb_encrypt(data, data, size, &s->ecb);
    else
        ctr_encrypt(data, data, size, &s->ctr);
}
