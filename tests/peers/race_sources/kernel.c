/* A kernel of ours, built with `--prefix xx`. The macro RUNS_ECB, or the like, is defined, and IV_BITS. */
#include <stdlib.h>

#include "entrant.h"
#include "kernel.h"

static const uint8_t *master, zeros[64];
static uint8_t block[64];
static uint32_t master_bits, used;

const char *race_start(void) { return "-"; }

void *race_open(const char *name, enum mode mode, const uint8_t *key, size_t key_bytes) {
    master = key, master_bits = 8 * key_bytes;
    void *ekey = aligned_alloc(64, (xx_EKEY_BYTES / 64 + 1) * 64);
#ifndef RUNS_HASH
    if (xxSupported() && xxKS(master, master_bits, ekey)) return NULL;
#endif
    return xxSupported() ? ekey : NULL;
}

void race_run(void *ekey, uint8_t *data, size_t size) {
#if defined(RUNS_ECB)
    xxEnc(data, size / xx_BLOCK_BYTES, ekey, data);
#elif defined(RUNS_CTR)
    xxCTR(data, size, ekey, data, block, &used);
#elif defined(RUNS_CBC)
    xxCBCEnc(data, size / xx_BLOCK_BYTES, ekey, data, block);
#elif defined(RUNS_STREAM)
    if (xxIV(zeros, IV_BITS, ekey) || xxEnc(data, size, ekey, data)) abort();
#elif defined(RUNS_SEAL)
    if (xxSeal(ekey, zeros, IV_BITS / 8, NULL, 0, data, size, data, data + size)) abort();
#elif defined(RUNS_MAC)
    if (xxKS(master, master_bits, ekey) || xxUpdate(data, size, ekey) || xxFinal(ekey, data + size)) abort();
#else
    xxInit(ekey), xxUpdate(data, size, ekey), xxFinal(ekey, data + size);
#endif
}
