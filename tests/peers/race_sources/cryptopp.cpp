#include <cryptopp/aes.h>
#include <cryptopp/algparam.h>
#include <cryptopp/argnames.h>
#include <cryptopp/blowfish.h>
#include <cryptopp/cast.h>
#include <cryptopp/chacha.h>
#include <cryptopp/chachapoly.h>
#include <cryptopp/des.h>
#include <cryptopp/gcm.h>
#include <cryptopp/idea.h>
#include <cryptopp/mars.h>
#include <cryptopp/modes.h>
#include <cryptopp/poly1305.h>
#include <cryptopp/rc5.h>
#include <cryptopp/rc6.h>
#include <cryptopp/salsa.h>
#include <cryptopp/serpent.h>
#include <cryptopp/sha.h>
#include <cryptopp/sha3.h>
#include <cryptopp/sm4.h>
#include <cryptopp/twofish.h>

#include <functional>
#include <map>
#include <string>

#include "entrant.h"

using namespace CryptoPP;

namespace {
using Run = std::function<void(uint8_t *, size_t)>;
const uint8_t ZEROS[16] = {};

Run running(SymmetricCipher *cipher, mode mode, const uint8_t *key, size_t key_bytes) {
    AlgorithmParameters parameters;
    if (mode != ECB) parameters(Name::IV(), ConstByteArrayParameter(ZEROS, cipher->IVSize()), false);
    // Its RC5 has 16 rounds unless told; everyone else's has 12.
    if (cipher->AlgorithmName().find("RC5") == 0) parameters(Name::Rounds(), 12, false);
    cipher->SetKey(key, key_bytes, parameters);
    return [=](uint8_t *data, size_t size) {
        if (mode == STREAM) cipher->Resynchronize(ZEROS);
        cipher->ProcessData(data, data, size);
    };
}

template <class Cipher>
Run block(mode mode, const uint8_t *key, size_t key_bytes) {
    if (mode == ECB) return running(new typename ECB_Mode<Cipher>::Encryption, mode, key, key_bytes);
    if (mode == CBC) return running(new typename CBC_Mode<Cipher>::Encryption, mode, key, key_bytes);
    return running(new typename CTR_Mode<Cipher>::Encryption, mode, key, key_bytes);
}

template <class Cipher>
Run stream(mode mode, const uint8_t *key, size_t key_bytes) {
    return running(new typename Cipher::Encryption, mode, key, key_bytes);
}

template <class Cipher>
Run sealing(mode, const uint8_t *key, size_t key_bytes) {
    auto *cipher = new typename Cipher::Encryption;
    cipher->SetKeyWithIV(key, key_bytes, ZEROS, 12);
    return [=](uint8_t *data, size_t size) {
        cipher->EncryptAndAuthenticate(data, data + size, 16, ZEROS, 12, nullptr, 0, data, size);
    };
}

template <class Mac>
Run authenticating(mode, const uint8_t *key, size_t key_bytes) {
    return [=, mac = new Mac](uint8_t *data, size_t size) {
        mac->SetKey(key, key_bytes);
        mac->CalculateDigest(data + size, data, size);
    };
}

template <class Hash>
Run hashing(mode, const uint8_t *, size_t) {
    return [hash = new Hash](uint8_t *data, size_t size) { hash->CalculateDigest(data + size, data, size); };
}

const std::map<std::string, Run (*)(mode, const uint8_t *, size_t)> MAKERS = {
    {"AES", block<AES>},         {"Blowfish", block<Blowfish>}, {"CAST256", block<CAST256>},
    {"DES", block<DES>},         {"DES_EDE3", block<DES_EDE3>}, {"IDEA", block<IDEA>},
    {"MARS", block<MARS>},       {"RC5", block<RC5>},           {"RC6", block<RC6>},
    {"Serpent", block<Serpent>}, {"Twofish", block<Twofish>},   {"SM4", block<SM4>},
    {"ChaCha", stream<ChaCha>},  {"Salsa20", stream<Salsa20>},  {"GCM", sealing<GCM<AES>>},
    {"SHA256", hashing<SHA256>}, {"SHA512", hashing<SHA512>},   {"SHA3_256", hashing<SHA3_256>},
    {"ChaCha20Poly1305", sealing<ChaCha20Poly1305>},            {"Poly1305", authenticating<Poly1305TLS>},
};
}  // namespace

const char *race_start(void) {
    static const int number = LibraryVersion();
    static const std::string version = std::to_string(number / 100) + "." + std::to_string(number / 10 % 10);
    return version.c_str();
}

void *race_open(const char *name, mode mode, const uint8_t *key, size_t key_bytes) {
    return new Run(MAKERS.at(name)(mode, key, key_bytes));
}

void race_run(void *run, uint8_t *data, size_t size) { (*static_cast<Run *>(run))(data, size); }
