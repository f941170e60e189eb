"""Writes random specs in the manner of real ciphers: rounds over a few words of one width.

Each takes only a few kinds of operation, so that one which vector lanes lack does not keep most specs scalar.
"""

_FEATURES = (
    "add", "logic", "shift", "rotate", "rotate_by_data", "shift_by_data", "multiply", "choose", "compare",
    "look_up", "keyed_look_up", "other_width", "swap_bytes", "move_bits", "bitslice", "bytes", "aes",
    "indices", "nibbles",
)  # fmt: skip


class _Writer:
    def __init__(self, rng, sizes):
        self.rng, self.bits = rng, rng.choice((8, 16, 32, 32, 32, 64, 64))
        self.count = 8 * rng.choice(sizes) // self.bits
        self.word = f"u{self.bits}"
        self.array = f"{self.word}[{self.count}]"
        self.features = ["add", "logic", *rng.sample(_FEATURES, rng.randint(1, 4))]
        self.top = [f"state K: {self.word}[4][{self.count}]"]

    def outside(self):
        """The type of the block in a signature."""
        return f"{self.word}{self.rng.choice(('le', 'be')) * (self.bits > 8)}[{self.count}]"

    def constant(self):
        rng, bits = self.rng, self.bits
        return rng.choice((rng.getrandbits(bits), rng.getrandbits(bits), 1, 1 << bits - 1, (1 << bits) - 2))

    def leaf(self):
        column = self.rng.randrange(self.count)
        return self.rng.choice(
            (*[f"x[{column}]"] * 4, f"K[r % 4][{column}]", f"({self.word}(r) + x[{column}])")
        )

    def table(self, length, bits):
        name, factor = f"T{len(self.top)}", self.rng.getrandbits(70) | 1
        self.top.append(f"const {name} = [u{bits}((i*i*i + i + 1) * {factor} / 7) for i in 0..{length}]")
        return name

    def index(self, value, length):
        low = self.rng.choice((0, self.rng.randrange(0, self.bits, 8), self.rng.randrange(self.bits)))
        return f"({value} >> {low}) & {length - 1}"

    def expression(self, depth):
        if not depth:
            return self.leaf()
        rng, word, bits = self.rng, self.word, self.bits
        a = self.expression(depth - 1)
        b = self.expression(rng.randrange(depth))
        either = rng.choice((b, b, self.constant()))
        count = rng.choice((rng.randrange(bits), rng.randrange(0, bits, 8), 1, bits - 1))
        length, other = rng.choice((4, 16, 16, 32, 64, 256, 256)), rng.choice((8, 16, 32, 64, 5, 24))
        relation = f"{a} {rng.choice(('==', '!=', '<', '>='))} {either}"
        match rng.choice(self.features):
            case "add":
                return f"({a} {rng.choice('+-')} {either})"
            case "shift":
                return f"({a} {rng.choice(('<<', '>>'))} {count})"
            case "rotate":
                return f"({a} {rng.choice(('<<<', '>>>'))} {count})"
            case "rotate_by_data":
                return f"({a} {rng.choice(('<<<', '>>>'))} {b})"
            case "shift_by_data":
                return f"({a} {rng.choice(('<<', '>>'))} ({b} & {rng.choice((7, bits - 1, 2 * bits - 1))}))"
            case "multiply":
                return rng.choice((f"({a} * {either})", f"mul_high({a}, {b})", f"({a} % 13)"))
            case "choose":
                return rng.choice((f"(if {relation} {{ {b} }} else {{ ~{self.leaf()} }})", f"max({a}, {b})"))
            case "compare":
                return f"({b} + {word}({relation}))"
            case "look_up":
                return (
                    f"{word}({self.table(length, rng.choice((4, 8, bits, bits)))}[{self.index(a, length)}])"
                )
            case "keyed_look_up":
                return f"S[{self.index(a, rng.choice((16, 256)))}]"
            case "other_width":
                return f"{word}((u{other}({a}) {rng.choice('+-*')} u{other}({b})) <<< 3)"
            case "swap_bytes":
                return f"swap_bytes({a})"
            case "move_bits":
                return f"gather_bits({a}, {rng.sample(range(1, bits + 1), bits)})"
            case "bytes":
                return f"join_le(AES_SBOX[bytes_be({a})])"
            case "nibbles":
                width = rng.choice((2, 4, 4))
                return f"join_le({self.table(1 << width, width)}[split_le[{width}]({a})])"
            case "indices":
                return f"({a} + {word}(((r - 5) ^ {rng.randint(-9, 9)}) % {rng.choice((-3, -8, 7))}))"
        return f"({rng.choice(('', '', '~'))}{a} {rng.choice('^^&|')} {either})"

    def layer(self):
        rng, count = self.rng, self.count
        if "bitslice" in self.features and count >= 4 and rng.random() < 0.3:
            # Few different tables, since each takes a search.
            box = f"u4([(i*i*i + {rng.choice((3, 7))}*i + 5) / 3 for i in 0..16])"
            return f"x[0..4] = bitslice({box}, x[0..4])"
        if "aes" in self.features and count * self.bits == 128 and rng.random() < 0.5:
            step = rng.choice(("aes_round", "aes_last_round", "aes_inv_round", "aes_inv_last_round"))
            return f"x = regroup_le[{self.bits}]({step}(regroup_le[8](x), regroup_le[8](K[r % 4])))"
        if rng.random() < 0.25:
            order = rng.sample(range(count), count)
            return rng.choice(
                (f"x = x[{order}]", f"x {rng.choice('^+')}= K[r % 4]", "x += rotate_left(x, 1)")
            )
        return f"x[{rng.randrange(count)}] {rng.choice('^^+-')}= {self.expression(rng.randint(1, 3))}"

    def rounds(self):
        """Now and then there are too many for the instruction cache, so that the loop stays rolled."""
        rng = self.rng
        count = rng.choice((1, 2, 3, 4, 5, 8) * 3 + (700 // self.count + rng.randrange(8),))
        layers = [self.layer() for _ in range(rng.randint(2, 6))]
        return [f"for r in 0..{count} {{", *layers, "x = rotate_left(x, 1) ^ K[r % 4]", "}"]

    def keyed(self):
        fill = [f"for r in 0..4 {{ K[r] = (rotate_left(key, r) <<< r) + {self.word}(77*r) }}"]
        if "keyed_look_up" in self.features:
            self.top.append(f"state S: {self.word}[256]")
            fill.append(f"for i in 0..256 {{ S[i] = {self.word}(i*i + i) * 101 + key[i % {self.count}] }}")
        return fill

    def entry(self, head, *lines):
        self.top += [f"{head} {{", *lines, "}"]

    def schedule(self):
        self.top.append(f"keys {self.bits * self.count}")
        self.entry(f"schedule(key: {self.outside()})", *self.keyed())

    def block(self):
        self.schedule()
        kind = self.outside()
        for name in ("encrypt", "decrypt")[: self.rng.choice((1, 1, 2))]:
            self.entry(f"{name}(block: {kind}) -> {kind}", "var x = block", *self.rounds(), "return x")
        return "block cipher Random"

    def stream(self):
        self.schedule()
        self.top += [f"ivs {self.bits * self.count}", f"state V: {self.array}"]
        self.entry(f"start(iv: {self.outside()})", "V = iv")
        if self.rng.random() < 0.3:
            self.entry(f"keystream() -> {self.outside()}", "var x = V", *self.rounds(), "V += x", "return x")
            return "stream cipher Random"
        bits = self.rng.choice((16, 32, 32, 64, 64))
        pieces = [f"x[{n}] ^= {self.word}(counter >> {n * self.bits})" for n in range(-(-bits // self.bits))]
        head = f"keystream(counter: u{bits}) -> {self.outside()}"
        self.entry(head, "var x = V", *pieces, *self.rounds(), self.rng.choice(("return x", "return x + V")))
        return "stream cipher Random"

    def hash(self):
        self.top += [f"padding {self.rng.choice(('md64be', 'md64le'))}", f"state V: {self.array}"]
        self.entry("start()", f"let key = [{self.word}(5*i + 1) for i in 0..{self.count}]", *self.keyed())
        self.entry(f"compress(block: {self.outside()})", "var x = V ^ block", *self.rounds(), "V += x")
        self.entry(f"digest() -> {self.outside()}", "return V")
        return "hash Random"


def lane_spec(rng, kind="block"):
    writer = _Writer(rng, {"block": (8, 16, 16, 32), "stream": (8, 16, 32, 64), "hash": (16, 32, 64)}[kind])
    return "\n".join([getattr(writer, kind)(), *writer.top]) + "\n"
