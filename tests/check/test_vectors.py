"""Each format is read as it is published, and as people save it."""

import json
import re
from collections import Counter
from dataclasses import replace

import pytest
from tools import SHARED_VECTORS, needs_shared_vectors

from roundsmith.check import read_vectors
from roundsmith.dsl.diagnostics import InputError
from roundsmith.dsl.signature import Signature

BLOCK = Signature("Toy", "block", 4, (32, 96))
STREAM = Signature("Toy", "stream", 4, (32,), {32: (0, 16)})
TAGGED = replace(STREAM, tag_bytes=2)
HASH = Signature("Toy", "hash", 64, digest_bytes=2)

CAVP = """\
# AESVS MMT test data for ECB
[ENCRYPT]

COUNT = 0
KEY = 0a0b0c0d
PLAINTEXT = 00000001
CIPHERTEXT = c1c1c1c1

[DECRYPT]

COUNT = 0
KEY = 0a0b0c0d
CIPHERTEXT = c2c2c2c2
PLAINTEXT = 00000002
"""
AES_1998 = """\
/* A comment */
=========================
FILENAME:  "ecb_vt.txt"
Electronic Codebook (ECB) Mode
Algorithm Name: Toy
==========
KEYSIZE=32

KEY=0A0B0C0D

I=1
PT=00000001
CT=C1C1C1C1
==========
KEYSIZE=32

PT=00000002

I=1
KEY=0A0B0C0D
CT=C2C2C2C2
"""
NESSIE = """\
Primitive Name: Toy
===================
Key size: 32 bits

Test vectors -- set 1
=====================

Set 1, vector#  0:
                   key=0A0B
                       0C0D
                 plain=00000001
                cipher=C1C1C1C1
             decrypted=00000001
    Iterated 100 times=12345678

Set 5, vector#255:
                   key=0A0B0C0D
                cipher=C2C2C2C2
                 plain=00000002
             encrypted=C2C2C2C2

End of test vectors
"""
BOTAN = """\
[Toy]
Key = 0A0B0C0D
In = 00000001
Out = C1C1C1C1

In = 00000002
Out = C2C2C2C2
"""
CRYPTOPP = """\
AlgorithmType: SymmetricCipher
Name: Toy/ECB
Source: a paper
Key: 0A0B \\
     0C0D
Plaintext: r3 00 01
Ciphertext: r4 C1
Test: Encrypt
Plaintext: 0x00000002
Ciphertext: C2C2C2C2  # the key is as before
Test: Encrypt
"""
OPENSSL = """\
Title = Toy tests

Availablein = legacy
Cipher = TOY-ECB
Key = 0a0b0c0d
Plaintext = 00000001
Ciphertext = c1c1c1c1

Cipher = toy-ecb
Operation = DECRYPT
Key = 0a0b0c0d
Plaintext = 00000002
Ciphertext = c2c2c2c2
"""
BARE = "key=0a0b0c0d\npt=00000001\nct=c1c1c1c1\nkey=0a0b0c0d\npt=00000002\nct=c2c2c2c2"
FORMATS = {
    "cavp": CAVP,
    "aes": AES_1998,
    "nessie": NESSIE,
    "botan": BOTAN,
    "cryptopp": CRYPTOPP,
    "bare": BARE,
    "openssl": OPENSSL,
}
SAVED = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "latin-1": lambda text: f"# Andr\xe9\n{text}".encode("latin-1"),
    "lower": lambda text: text.lower().encode(),
    "spaces": lambda text: re.sub("(?i)(c[12])", "\\1 ", text).replace("\n", " \t\n").encode(),
    "double spacing": lambda text: text.replace("\n", "\n\n").encode(),
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, signature=BLOCK):
        (tmp_path / "v.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_vectors("v.txt", signature)

    return read


def hexes(file, *names):
    return [tuple(getattr(vector, name).hex() for name in names) for vector in file.vectors]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_same_records(read, form, saved):
    file = read(SAVED[saved](FORMATS[form]))
    assert hexes(file, "key", "plaintext", "ciphertext") == [
        ("0a0b0c0d", "00000001", "c1c1c1c1"),
        ("0a0b0c0d", "00000002", "c2c2c2c2"),
    ]
    assert not file.skipped


def test_the_summary_says_what_was_left_out(read):
    file = read(NESSIE.replace("key=0A0B0C0D", "key=0A0B"), replace(BLOCK, name="Mine"))
    assert file.vectors[0].origin == "v.txt:8"
    assert file.summary() == [
        "v.txt: 1 of 2 records used",
        "1 skipped, from line 16: a key of 16 bits, where the spec takes 32 or 96",
        "`Iterated 100 times` is not tested",
        "the file is for Toy, and the spec is called Mine",
    ]


def test_triple_des_keys_are_joined(read):
    texts = "PLAINTEXT = 00000001\nCIPHERTEXT = c1c1c1c1\n"
    file = read(
        f"KEY1 = 01010101\nKEY2 = 02020202\nKEY3 = 03030303\n{texts}\nKEYs = 04040404\n{texts}",
        replace(BLOCK, key_bits=(96,)),
    )
    assert hexes(file, "key") == [("010101010202020203030303",), ("04" * 12,)]


def test_estream_gives_excerpts(read):
    text = "Set 1, vector# 0:\n key = 0A0B0C0D\n IV = 0102\n"
    text += " stream[0..1] = AABB\n stream[8..11] = CCDD\n  EEFF\n"
    (vector,) = read(text, STREAM).vectors
    assert (vector.iv, vector.excerpts) == (b"\1\2", ((0, b"\xaa\xbb"), (8, b"\xcc\xdd\xee\xff")))


def test_botan_streams_may_omit_the_input_and_seek(read):
    text = "[Toy]\nKey = 0A0B0C0D\nOut = AABB\n\nNonce = 0102\nSeek = 70\nIn = 0101\nOut = AABB\n"
    plain, sought = read(text, STREAM).vectors
    assert (plain.iv, plain.plaintext, plain.ciphertext) == (b"", bytes(2), b"\xaa\xbb")
    assert (sought.iv, sought.plaintext, sought.excerpts) == (b"\1\2", b"", ((70, b"\xab\xba"),))


def test_tags_and_empty_values(read):
    record = "COUNT = 0\nKEY = 0a0b0c0d\nIV =\nAAD = ad\nPLAINTEXT =\nCIPHERTEXT =\nTAG = 7a67\n"
    file = read(record + record.replace("7a67", "7a") + record + "FAIL\n", TAGGED)
    assert hexes(file, "iv", "aad", "plaintext", "tag") == [("", "ad", "", "7a67")]
    assert [skip.reason for skip in file.skipped] == ["a tag of 8 bits, where the spec has 16", "a forgery"]


def test_hashes(read):
    nist = (
        "[L = 2]\nLen = 0\nMsg = 00\nMD = d0d0\nLen = 8\nMsg = 61\nMD = d1d1\nLen = 3\nMsg = 60\nMD = d2d2\n"
    )
    botan = "[Toy]\nIn =\nOut = D0D0\n\nIn = 61\nOut = D1D1\n"
    cryptopp = (
        'Name: Toy\nMessage: ""\nDigest: d0d0\nTest: Verify\nMessage: "a"\nDigest: d1d1\nTest: Verify\n'
    )
    for text in (nist, botan, cryptopp):
        assert hexes(read(text, HASH), "plaintext", "ciphertext") == [("", "d0d0"), ("61", "d1d1")]
    assert [skip.reason for skip in read(nist, HASH).skipped] == ["a message that is not whole bytes"]


@pytest.mark.parametrize(
    ("spec", "names", "used"),
    [
        ("Rijndael", ["AES-128", "AES-256", "Serpent"], 2),
        ("Mine", ["AES-128", "AES-256", "AES-128/CBC", "CTR-BE(AES-128)"], 2),
        ("SHA256", ["SHA-224", "SHA-256"], 1),
        ("RC5", ["RC5(12)", "RC6"], 1),
    ],
)
def test_names_choose_among_ciphers(read, spec, names, used):
    text = "".join(f"[{name}]\nKey = 0a0b0c0d\nIn = 00000001\nOut = c1c1c1c1\n" for name in names)
    file = read(text, replace(BLOCK, name=spec))
    assert (len(file.vectors), len(file.skipped)) == (used, len(names) - used)


@pytest.mark.parametrize(
    ("text", "signature", "reason"),
    [
        (CRYPTOPP.replace("ECB", "CBC"), BLOCK, "another mode, CBC"),
        (CAVP.replace("KEY", "IV = 00000000\nKEY"), BLOCK, "another mode"),
        (CAVP.replace("KEY", "Tweak = 00\nKEY"), BLOCK, "1 byte of tweak, where the spec takes 0"),
        (CAVP.replace("KEY", "Salt = 00\nKEY"), BLOCK, "`Salt`"),
        (BOTAN.replace("Toy", "A") + BOTAN.replace("Toy", "B"), BLOCK, "another cipher, B"),
        (CAVP, replace(BLOCK, block_bytes=8), "4 bytes are not whole 8-byte blocks"),
        (CAVP, replace(STREAM, iv_bits={32: (64,)}), "an IV of 0 bits, where the spec takes 64"),
        (CAVP, HASH, "a key, which a hash does not take"),
        ("Msg = 00\nMD = 0011\n", BLOCK, "a test of a hash"),
        ("Key = 0a0b0c0d\nSeek = 9999999\nOut = 00\n", STREAM, "keystream past byte 1,048,576"),
    ],
)
def test_a_file_with_no_usable_record_is_an_error(read, text, signature, reason):
    with pytest.raises(InputError, match=f"(?s)^v.txt: error: no record .*{reason}.*fix: "):
        read(text, signature)


@pytest.mark.parametrize(
    ("text", "signature", "message"),
    [
        (CAVP.replace("00000001", "0000o001"), BLOCK, "6:17: error: PLAINTEXT holds 'o'"),
        (CAVP.replace("00000001", "0000001"), BLOCK, "6:13: error: PLAINTEXT has an odd number"),
        (
            CAVP.replace("c1c1c1c1", "c1c1c1"),
            BLOCK,
            "7:14: error: CIPHERTEXT has 3 bytes, but PLAINTEXT has 4",
        ),
        (CAVP.replace("KEY = 0a0b0c0d\n", "", 1), BLOCK, "4:1: error: this record has no KEY"),
        (CAVP.replace("CIPHERTEXT = c1c1c1c1\n", ""), BLOCK, "4:1: error: this record has no CIPHERTEXT"),
        (BARE.replace("ct=c1c1c1c1\n", ""), BLOCK, "1:1: error: this record has no ciphertext"),
        (CAVP.replace("KEY =", "KEY"), BLOCK, "5:1: error: this value is not in the form"),
        (NESSIE.replace("  0C0D", "  0C0X"), BLOCK, "10:27: error: key holds 'X'"),
        (CRYPTOPP.removesuffix("Test: Encrypt\n"), BLOCK, "9:1: error: no `Test:` line"),
        (CRYPTOPP.replace(" \\", ""), BLOCK, "5:1: error: this line is not `Name: value`"),
        (CRYPTOPP.replace("r4", "r999999999"), BLOCK, "7:13: error: Ciphertext is longer than"),
        ("key = 0a0b0c0d\nstream[0..3] = 0011\n", STREAM, r"2:16: error: stream\[0..3\] has 2 bytes, not 4"),
        ("Len = 16\nMsg = 00\nMD = 0011\n", HASH, "1:7: error: Len says 16 bits"),
        ("Len = x\nMsg = 00\nMD = 0011\n", HASH, "1:7: error: Len is not a whole number"),
        (CAVP.replace("CIPHERTEXT", "CIPHERTXT", 1), BLOCK, "7:1: error: there is no field `CIPHERTXT`"),
        (CAVP.replace("CIPHERTEXT", "ANSWER", 1), BLOCK, "4:1: error: this record has no CIPHERTEXT"),
        (BOTAN + "\nKye = 01020304\nIn = 00\nOut = 00\n", BLOCK, "9:1: error: there is no field `Kye`"),
        (CAVP.replace("c1c1c1c1", "c1c1c1c1\nTAG - 00112233"), TAGGED, "8:1: error: this value is not"),
        (CAVP.replace("0a0b0c0d", "0a0b0c0x\nTweak = 00", 1), BLOCK, "5:14: error: KEY holds 'x'"),
        (OPENSSL.replace("Key =", "Key", 1), BLOCK, "5:1: error: this line is not"),
        (OPENSSL.replace("Cipher = toy-ecb", ""), BLOCK, "11:1: error: this record has Key twice"),
        ('{"testGroups": [', BLOCK, "1:17: error: this is not JSON"),
        ('{"testGroups": [3]}', BLOCK, " error: this is no ACVP file"),
        ('{"testGroups": [{"tests": [\n{"tcId": 1, "pt": "00"}]}]}', BLOCK, "2:1: error: this test lacks"),
        ("", BLOCK, " error: this file has no test vectors"),
        ("Dear reader,\n", BLOCK, " error: this file has no test vectors"),
        (b"PK\3\4\0\0", BLOCK, " error: this is not a text file"),
    ],
)
def test_malformed_input_gives_place_cause_and_fix(read, text, signature, message):
    with pytest.raises(InputError, match=f"(?s)^v.txt:{message}.*fix: "):
        read(text, signature)


def test_a_missing_file_or_a_folder_is_an_error(tmp_path):
    for path in (tmp_path / "absent.rsp", tmp_path):
        with pytest.raises(InputError, match="cannot read this file"):
            read_vectors(path, BLOCK)


ANY_LENGTH = tuple(range(0, 1025, 8))


@needs_shared_vectors
@pytest.mark.parametrize("kind", ["block", "stream", "hash"])
def test_every_reference_record_is_read(kind):
    paths = sorted((SHARED_VECTORS / kind).glob("*.rsp"))
    assert paths
    for path in paths:
        text = path.read_text()
        answers = re.findall(r"(?m)^(?:CIPHERTEXT|MD) = ?(\w*)", text)
        tags = Counter(len(tag) // 2 for tag in re.findall(r"(?m)^TAG = (\w+)", text)) or Counter(
            {0: len(answers)}
        )
        ivs, found = dict.fromkeys(ANY_LENGTH, ANY_LENGTH), []
        for tag_bytes in tags:
            keys = () if kind == "hash" else ANY_LENGTH
            signature = Signature("X", kind, 8, keys, ivs, True, 0, tag_bytes, len(answers[0]) // 2)
            found += [vector.ciphertext.hex() for vector in read_vectors(path, signature).vectors]
        assert sorted(found) == sorted(answers), path.name


@needs_shared_vectors
@pytest.mark.parametrize(
    ("file", "name", "counted"),
    [
        ("hpc.aes-ecb_vk.txt", "HPC", "^I="),
        ("mars.aes-ecb_tbl.txt", "MARS", "^I="),
        ("mars.aes-ecb_vt.txt", "MARS", "^I="),
        ("mars.cryptopp.txt", "MARS", "^Test: "),
        ("rabbit.estream.txt", "Rabbit", "^Set "),
        ("rijndael.cavp.rsp", "Rijndael", "^COUNT"),
        ("serpent.nessie.test-vectors", "Serpent", "^Set "),
        ("tdes.cavp.rsp", "TDES", "^COUNT"),
        ("twofish.botan.vec", "Twofish", "^Out"),
    ],
)
def test_published_files_are_read_as_they_are(file, name, counted):
    path, kind = SHARED_VECTORS / "as-published" / file, "stream" if name == "Rabbit" else "block"
    read = read_vectors(
        path, Signature(name, kind, 8 if name == "TDES" else 16, (128, 192, 256), {128: (64,)})
    )
    assert len(read.vectors) == len(re.findall(counted, path.read_text(), re.MULTILINE))
    assert not read.skipped
    assert not any("the file is for" in note for note in read.notes)


WITH_IV = "Key = 0a0b0c0d\nIV = 01020304\nIn = 00000001\nOut = c1c1c1c1\n"


@pytest.mark.parametrize(
    ("name", "text", "found"),
    [
        ("v.rsp", WITH_IV, "CBC"),
        ("v.rsp", WITH_IV.replace("00000001", "01").replace("c1c1c1c1", "c1"), "CTR"),
        ("toy-128-ctr.txt", WITH_IV, "CTR"),
        ("OFBVarKey128.rsp", WITH_IV, "another mode, OFB"),
        ("TCFB8vartext.rsp", WITH_IV, "another mode, CFB"),
        ("TOFBvartext.rsp", WITH_IV, "another mode, OFB"),
        ("ctr.rsp", "# AESVS MMT test data for CBC\n" + WITH_IV, "CBC"),
        ("v.rsp", "# AESVS MMT test data for CFB128\n" + WITH_IV, "another mode, CFB"),
        ("v.rsp", "# electric vectors, after spectrum\n" + WITH_IV, "CBC"),
        ("v.rsp", "[CTR]\nKey = 0a0b\n  CFB1\nIV = 01020304\nCOUNT = 0\nPT = 01\nCT = 02\n", "CTR"),
        ("v.vec", "[Toy/CBC/NoPadding]\n" + WITH_IV, "CBC"),
        ("v.vec", "[CTR-BE(Toy)]\n" + WITH_IV.replace("In = 00000001\n", ""), "CTR"),
        ("v.vec", "[CTR-BE(Toy,2)]\n" + WITH_IV, "narrower counter"),
        ("v.vec", "[Toy/CBC/CTS]\n" + WITH_IV, "another mode"),
        ("v.vec", "[Toy/CBC]\n" + WITH_IV.replace("c1c1c1c1", "c1" * 8), "CBC with padding"),
        ("v.vec", "[Toy/ECB]\n" + WITH_IV, "another mode than ECB"),
        ("v.vec", "[Other/CBC]\n" + WITH_IV + "[Toy/CTR]\n" + WITH_IV, "CTR"),
        ("v.rsp", WITH_IV.replace("01020304", "0102"), "an IV of 16 bits"),
    ],
)
def test_the_mode_of_a_record_with_an_iv(tmp_path, name, text, found):
    (path := tmp_path / name).write_text(text)
    if found in ("CBC", "CTR"):
        assert [vector.mode for vector in read_vectors(path, BLOCK, ["ctr", "cbc"]).vectors] == [
            found.lower()
        ]
    else:
        with pytest.raises(InputError, match=found):
            read_vectors(path, BLOCK, ["ctr", "cbc"])


def test_a_tag_may_follow_the_ciphertext(read):
    record = "Count = 1\nKey = 0a0b0c0d\nNonce = 0102\nPT = {}\nAD = \nCT = {}\n\n"
    file = read(
        record.format("01", "c17a67") + record.format("", "7a68") + record.format("", "00" * 8), TAGGED
    )
    assert hexes(file, "plaintext", "ciphertext", "tag") == [("01", "c1", "7a67"), ("", "", "7a68")]
    assert [skip.reason for skip in file.skipped] == ["a tag of 64 bits, where the spec has 16"]
    with pytest.raises(InputError, match="CT has 2 bytes, but PT has 1 and the tag 2"):
        read(record.format("01", "c17a"), TAGGED)


def test_crypto_plus_plus_forgets_the_first_block_and_remembers_the_rounds(tmp_path):
    test = "Test: Encrypt\n"
    text = "Name: Toy\nKey: r4 00\nPlaintext: 00\nCiphertext: 01\nInitialBlock: 2\n" + 2 * test
    (path := tmp_path / "v.txt").write_text(f"{text}Rounds: 20\nSeek64: 0x10\n{test}Rounds: 8\n{test}")
    file = read_vectors(path, STREAM, params={"rounds": 20})
    assert [vector.excerpts for vector in file.vectors] == [((8, b"\1"),), (), ((16, b"\1"),)]
    assert [skip.reason for skip in file.skipped] == ["8 rounds; add -D rounds=8"]
    assert len(read_vectors(path, STREAM, params={"rounds": 8}, defined=["rounds"]).vectors) == 1


def test_crypto_plus_plus_has_a_name_for_rabbit_with_an_iv(read):
    text = "Name: {}\nKey: r4 00\nPlaintext: 00\nCiphertext: 01\n{}Test: Encrypt\n"
    both = text.format("Rabbit", "") + text.format("RabbitWithIV", "IV: 0102\n")
    assert len(read(both, replace(STREAM, name="Rabbit")).vectors) == 2


def test_openssl_has_the_counter_in_the_iv_and_repeats_an_input(read):
    text = "Cipher = toy\nKey = 0a0b0c0d\nIV = 030000000102\nPlaintext = 00\nCiphertext = 07\n"
    (vector,) = read(text, replace(STREAM, counter_bits=32)).vectors
    assert (vector.iv, vector.excerpts) == (b"\1\2", ((12, b"\7"),))
    text = 'Digest = Toy\nInput = "a"\nNcopy = 2\nCount = 3\nInput = 62\nOutput = d0d0\n'
    assert read(text, HASH).vectors[0].plaintext == b"aaaaaab"


def test_acvp_with_its_answers_inside_or_beside(read, tmp_path):
    def document(test):
        groups = [{"testType": "AFT", "tests": [{"tcId": 7, **test}]}]
        return json.dumps(
            [{"acvVersion": "1.0"}, {"algorithm": "ACVP-Toy-ECB", "testGroups": groups}], indent=1
        )

    question = {"key": "0A0B0C0D", "pt": "00000001"}
    whole = read(document(question | {"ct": "C1C1C1C1"}))
    (tmp_path / "expectedResults.json").write_text(document({"ct": "C1C1C1C1"}))
    assert whole.vectors == read(document(question)).vectors
    assert hexes(whole, "key", "plaintext", "ciphertext") == [("0a0b0c0d", "00000001", "c1c1c1c1")]
    assert whole.vectors[0].origin == "v.txt:12"
