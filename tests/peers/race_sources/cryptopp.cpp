#include <cryptopp/aes.h>
#include <cryptopp/algparam.h>
#include <cryptopp/argnames.h>
#include <cryptopp/blowfish.h>
#include <cryptopp/cast.h>
#include <cryptopp/chacha.h>
#include <cryptopp/cpu.h>
#include <cryptopp/des.h>
#include <cryptopp/idea.h>
#include <cryptopp/mars.h>
#include <cryptopp/modes.h>
#include <cryptopp/rc5.h>
#include <cryptopp/rc6.h>
#include <cryptopp/salsa.h>
#include <cryptopp/serpent.h>
#include <cryptopp/sm4.h>
#include <cryptopp/twofish.h>

#include <map>
#include <string>

#include "entrant.h"

using namespace CryptoPP;

namespace {
template <class Cipher>
SymmetricCipher *block(mode mode) {
    if (mode == ECB) return new typename ECB_Mode<Cipher>::Encryption;
    return new typename CTR_Mode<Cipher>::Encryption;
}

template <class Cipher>
SymmetricCipher *stream(mode) {
    return new typename Cipher::Encryption;
}

const std::map<std::string, SymmetricCipher *(*)(mode)> MAKERS = {
    {"AES", block<AES>},         {"Blowfish", block<Blowfish>}, {"CAST256", block<CAST256>},
    {"SM4", block<SM4>},
    {"DES", block<DES>},         {"DES_EDE3", block<DES_EDE3>}, {"IDEA", block<IDEA>},
    {"MARS", block<MARS>},       {"RC5", block<RC5>},           {"RC6", block<RC6>},
    {"Serpent", block<Serpent>}, {"Twofish", block<Twofish>},   {"ChaCha", stream<ChaCha>},
    {"Salsa20", stream<Salsa20>},
};
}  // namespace

const char *race_start(level level) {
    DetectX86Features();
    if (level < UP_TO_AVX2) g_hasSSSE3 = g_hasSSE41 = g_hasSSE42 = g_hasMOVBE = g_hasAESNI = g_hasAVX = g_hasAVX2 = false;
    static const int number = LibraryVersion();
    static const std::string version = std::to_string(number / 100) + "." + std::to_string(number / 10 % 10);
    return version.c_str();
}

void *race_open(const char *name, mode mode, const uint8_t *key, size_t key_bytes) {
    SymmetricCipher *cipher = MAKERS.at(name)(mode);
    const uint8_t iv[16] = {};
    AlgorithmParameters parameters;
    if (mode != ECB) parameters(Name::IV(), ConstByteArrayParameter(iv, cipher->IVSize()), false);
    // Its RC5 has 16 rounds unless told; everyone else's has 12.
    if (std::string(name) == "RC5") parameters(Name::Rounds(), 12, false);
    cipher->SetKey(key, key_bytes, parameters);
    return cipher;
}

void race_run(void *cipher, uint8_t *data, size_t size) {
    static_cast<SymmetricCipher *>(cipher)->ProcessData(data, data, size);
}
