/* A toy stream cipher with plaintext feedback and a tag. `TaggedModel` defines it. */
#include <stdint.h>
#include <string.h>

enum { IDLE, HEADER, MESSAGE };

typedef struct { uint32_t key, h, phase, keyBits; } State;

static uint32_t mix(uint32_t h, uint32_t x) { h = (h ^ x) * 0x01000193; return h ^ h >> 15; }

static uint32_t fold(uint32_t h, const uint8_t *data, uint32_t size) {
    while (size--) h = mix(h, *data++);
    return h;
}

int toySupported(void) { return 1; }

void toyWipe(void *eKey) { memset(eKey, 0, sizeof(State)); }

int toyKS(const void *key, uint32_t bitLen, State *s) {
    if (bitLen % 8 || bitLen > 128) return -1;
    s->key = fold(1, key, bitLen / 8);
    s->keyBits = bitLen;
    s->phase = IDLE;
    return 0;
}

int toyIV(const void *iv, uint32_t bitLen, State *s) {
    if (bitLen != s->keyBits) return -1;
    s->h = fold(s->key, iv, bitLen / 8);
    s->phase = HEADER;
    return 0;
}

int toyAAD(const void *in, uint32_t size, State *s) {
    if (s->phase != HEADER) return -1;
    s->h = fold(s->h, in, size);
    return 0;
}

static int run(const uint8_t *in, uint32_t size, State *s, uint8_t *out, int decrypting) {
    if (s->phase == IDLE) return -1;
    s->phase = MESSAGE;
    for (uint32_t i = 0; i < size; i++) {
        uint8_t given = in[i], made = given ^ s->h >> 8;
        s->h = mix(s->h, 256 + (decrypting ? made : given));
        out[i] = made;
    }
    return 0;
}

int toyEnc(const uint8_t *in, uint32_t size, State *s, uint8_t *out) { return run(in, size, s, out, 0); }

int toyDecUnverified(const uint8_t *in, uint32_t size, State *s, uint8_t *out) {
    return run(in, size, s, out, 1);
}

int toyTag(State *s, void *tag) {
    if (s->phase == IDLE) return -1;
    memcpy(tag, &s->h, 4);
    s->phase = IDLE; /* finished */
    return 0;
}

int toyVerify(State *s, const void *tag) {
    uint32_t right, given;
    if (toyTag(s, &right)) return -1;
    memcpy(&given, tag, 4);
    return right == given ? 0 : -1;
}
