/* Two versions race in one process, so each is opened by its path, LIBRARY. */
#include <dlfcn.h>
#include <gcrypt.h>

#include "entrant.h"

#define USED(X) \
    X(check_version) X(control) X(cipher_open) X(cipher_map_name) X(cipher_setkey) X(cipher_setiv) \
    X(cipher_encrypt) X(cipher_gettag) X(md_map_name) X(md_hash_buffer) X(mac_open) X(mac_map_name) \
    X(mac_setkey) X(mac_write) X(mac_read)
#define DECLARE(name) static __typeof__(gcry_##name) *name;
#define FIND(name) name = dlsym(library, "gcry_" #name);
USED(DECLARE)

struct state {
    enum mode mode;
    int algorithm;
    gcry_cipher_hd_t cipher;
    gcry_mac_hd_t mac;
    const uint8_t *key;
};

const char *race_start(void) {
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        exit(2);
    }
    USED(FIND)
    const char *version = check_version(NULL);
    control(GCRYCTL_INITIALIZATION_FINISHED, 0);
    return version;
}

void *race_open(const char *name, enum mode mode, const uint8_t *key, size_t key_bytes) {
    struct state *s = calloc(1, sizeof *s);
    s->mode = mode, s->key = key;
    if (mode == HASH) return (s->algorithm = md_map_name(name)) ? s : NULL;
    if (mode == MAC) return mac_open(&s->mac, mac_map_name(name), 0, NULL) ? NULL : s;
    int algorithm = cipher_map_name(name);
    int sealing = algorithm == GCRY_CIPHER_CHACHA20 ? GCRY_CIPHER_MODE_POLY1305 : GCRY_CIPHER_MODE_GCM;
    int modes[] = {GCRY_CIPHER_MODE_ECB, GCRY_CIPHER_MODE_CTR, GCRY_CIPHER_MODE_CBC, GCRY_CIPHER_MODE_STREAM, sealing};
    return cipher_open(&s->cipher, algorithm, modes[mode], 0) || cipher_setkey(s->cipher, key, key_bytes) ? NULL : s;
}

void race_run(void *state, uint8_t *data, size_t size) {
    static const uint8_t iv[12];
    struct state *s = state;
    if (s->mode == HASH) {
        md_hash_buffer(s->algorithm, data + size, data, size);
    } else if (s->mode == MAC) {
        mac_setkey(s->mac, s->key, 32);
        mac_write(s->mac, data, size);
        mac_read(s->mac, data + size, &(size_t){16});
    } else {
        if (s->mode >= STREAM) cipher_setiv(s->cipher, iv, s->mode == SEAL ? 12 : 8);
        cipher_encrypt(s->cipher, data, size, NULL, 0);
        if (s->mode == SEAL) cipher_gettag(s->cipher, data + size, 16);
    }
}
