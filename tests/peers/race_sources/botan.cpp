#include <botan/aead.h>
#include <botan/block_cipher.h>
#include <botan/hash.h>
#include <botan/mac.h>
#include <botan/stream_cipher.h>
#include <botan/version.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "entrant.h"

namespace {
using Run = std::function<void(uint8_t *, size_t)>;
const uint8_t ZEROS[16] = {};

template <class Kind>
std::shared_ptr<Kind> keyed(std::unique_ptr<Kind> made, const std::vector<uint8_t> &key) {
    if (!made) throw Botan::Lookup_Error("absent");
    made->set_key(key);
    return made;
}

Run opened(const std::string &name, mode mode, const std::vector<uint8_t> &key) {
    if (mode == ECB) {
        auto cipher = keyed(Botan::BlockCipher::create(name), key);
        return [=](uint8_t *data, size_t size) { cipher->encrypt_n(data, data, size / cipher->block_size()); };
    }
    if (mode == CBC) {
        auto cipher = keyed(Botan::Cipher_Mode::create(name + "/CBC/NoPadding", Botan::ENCRYPTION), key);
        cipher->start(ZEROS, cipher->default_nonce_length());
        return [=](uint8_t *data, size_t size) { cipher->process(data, size); };
    }
    if (mode == CTR || mode == STREAM) {
        auto cipher = keyed(Botan::StreamCipher::create(mode == CTR ? "CTR-BE(" + name + ")" : name), key);
        cipher->set_iv(ZEROS, 8);
        return [=](uint8_t *data, size_t size) {
            if (mode == STREAM) cipher->set_iv(ZEROS, 8);
            cipher->cipher1(data, size);
        };
    }
    if (mode == SEAL) {
        auto cipher = keyed(Botan::AEAD_Mode::create(name, Botan::ENCRYPTION), key);
        auto tag = std::make_shared<Botan::secure_vector<uint8_t>>();
        return [=](uint8_t *data, size_t size) {
            cipher->start(ZEROS, 12);
            cipher->process(data, size);
            tag->clear();
            cipher->finish(*tag);
            std::copy(tag->begin(), tag->end(), data + size);
        };
    }
    if (mode == MAC) {
        auto mac = keyed(Botan::MessageAuthenticationCode::create(name), key);
        return [=](uint8_t *data, size_t size) { mac->set_key(key), mac->update(data, size), mac->final(data + size); };
    }
    std::shared_ptr<Botan::HashFunction> hash = Botan::HashFunction::create_or_throw(name);
    return [=](uint8_t *data, size_t size) { hash->update(data, size), hash->final(data + size); };
}
}  // namespace

const char *race_start(void) { return Botan::short_version_cstr(); }

void *race_open(const char *name, mode mode, const uint8_t *key, size_t key_bytes) {
    try {
        return new Run(opened(name, mode, {key, key + key_bytes}));
    } catch (const Botan::Lookup_Error &) {
        return nullptr;
    }
}

void race_run(void *run, uint8_t *data, size_t size) { (*static_cast<Run *>(run))(data, size); }
