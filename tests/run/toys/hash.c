/* A toy hash. `HashModel` defines it. */
#include <stdint.h>
#include <string.h>

typedef struct { uint32_t h, length, isOpen, unused; } State;

static uint32_t mix(uint32_t h, uint32_t x) { h = (h ^ x) * 0x01000193; return h ^ h >> 15; }

int toySupported(void) { return 1; }

void toyWipe(void *ctx) { memset(ctx, 0, sizeof(State)); }

void toyInit(State *s) { s->h = 1; s->length = 0; s->isOpen = 1; }

void toyUpdate(const uint8_t *in, uint32_t size, State *s) {
    if (!s->isOpen) return;
    s->length += size;
    for (uint32_t i = 0; i < size; i++) s->h = mix(s->h, in[i]);
}

void toyFinal(State *s, void *digest) {
    uint32_t h = mix(s->h, s->length);
    if (s->isOpen) memcpy(digest, &h, 4);
    s->isOpen = 0;
}
