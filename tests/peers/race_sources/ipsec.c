/* One buffer at a time, as for every other entrant. It calls a function directly where the library has one. */
#define NO_COMPAT_IMB_API_053
#include <intel-ipsec-mb.h>
#include <stdlib.h>
#include <string.h>

#include "entrant.h"

static IMB_MGR *manager;
static const uint8_t iv[16];

struct state {
    struct gcm_key_data gcm;
    _Alignas(16) uint32_t encrypting[60], decrypting[60];
    enum mode mode;
    int is_aes, sha2_bits;
    const uint8_t *key;
};

const char *race_start(void) {
    init_mb_mgr_auto(manager = alloc_mb_mgr(0), NULL);
    return imb_get_version_str();
}

void *race_open(const char *name, enum mode mode, const uint8_t *key, size_t key_bytes) {
    struct state *s = aligned_alloc(64, sizeof *s);
    s->mode = mode, s->key = key, s->is_aes = !strcmp(name, "AES"), s->sha2_bits = atoi(name);
    if (s->is_aes) IMB_AES_KEYEXP_128(manager, key, s->encrypting, s->decrypting);
    if (s->is_aes) IMB_AES128_GCM_PRE(manager, key, &s->gcm);
    return s;
}

static void as_a_job(struct state *s, uint8_t *data, size_t size) {
    static const IMB_CIPHER_MODE CIPHERS[] = {
        IMB_CIPHER_ECB, IMB_CIPHER_CNTR, IMB_CIPHER_CBC, IMB_CIPHER_NULL, IMB_CIPHER_CHACHA20_POLY1305, IMB_CIPHER_NULL,
    };
    IMB_JOB *job = IMB_GET_NEXT_JOB(manager);
    job->cipher_mode = CIPHERS[s->mode];
    job->hash_alg = s->mode == SEAL ? IMB_AUTH_CHACHA20_POLY1305 : s->mode == MAC ? IMB_AUTH_POLY1305 : IMB_AUTH_NULL;
    job->cipher_direction = IMB_DIR_ENCRYPT, job->chain_order = IMB_ORDER_CIPHER_HASH;
    job->enc_keys = s->is_aes ? (const void *)s->encrypting : s->key, job->dec_keys = job->enc_keys;
    job->key_len_in_bytes = s->is_aes ? 16 : 32;
    job->src = job->dst = data, job->iv = iv, job->iv_len_in_bytes = s->is_aes ? 16 : 12;
    job->cipher_start_src_offset_in_bytes = job->hash_start_src_offset_in_bytes = 0;
    job->msg_len_to_cipher_in_bytes = job->msg_len_to_hash_in_bytes = size;
    job->auth_tag_output = data + size, job->auth_tag_output_len_in_bytes = 16;
    if (s->mode == MAC) job->u.POLY1305._key = s->key;
    if (s->mode == SEAL) job->u.CHACHA20_POLY1305.aad = NULL, job->u.CHACHA20_POLY1305.aad_len_in_bytes = 0;
    if (!IMB_SUBMIT_JOB_NOCHECK(manager)) IMB_FLUSH_JOB(manager);
}

void race_run(void *state, uint8_t *data, size_t size) {
    struct state *s = state;
    struct gcm_context_data context;
    if (s->sha2_bits == 256)
        IMB_SHA256(manager, data, size, data + size);
    else if (s->sha2_bits == 512)
        IMB_SHA512(manager, data, size, data + size);
    else if (s->mode == SEAL && s->is_aes)
        IMB_AES128_GCM_ENC(manager, &s->gcm, &context, data, data, size, iv, NULL, 0, data + size, 16);
    else
        as_a_job(s, data, size);
}
