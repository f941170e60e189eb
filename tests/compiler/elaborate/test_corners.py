"""Specs that reach one corner of elaboration each."""

import pytest
from differential import Subject

pytestmark = pytest.mark.slow

_FRAME = """block cipher Corner
keys 8..=32 step 8
state s: u8
state S: u8[4]
const T: u8[4] = [9, 200, 31, 77]
{top}
schedule(key: u8[key_bits / 8]) {{
var a, b = key[0], key[len(key) - 1]
{setup}
s += a + (b <<< 1)
}}
encrypt(block: u8[4]) -> u8[4] {{
var x = block
{body}
return x ^ S ^ s
}}
"""

CORNERS = {
    "while_in_an_arm_not_taken": {"setup": "if a & 1 == 0 { while a != 0 { a += 2; b += 3 } }"},
    "while_in_a_call_in_an_arm_not_taken": {
        "top": "fn halve(w: u8) -> u8 { var v, n = w, u8(0); while v != 0 { v += 2; n += 1 }; return n }",
        "setup": "b = if a & 1 == 0 { halve(a) } else { 3 }",
    },
    "while_after_a_return": {"setup": "if a & 1 == 1 { return }; while a != 0 { a += 2; b += 3 }"},
    "while_that_only_a_return_ends": {"setup": "while true { a += 1; s += a; if a & 7 == 0 { return } }"},
    "while_whose_condition_writes_state": {
        "top": "fn next() -> u8 { s += 1; S[s & 3] += 5; return s & 7 }",
        "setup": "if a > 99 { while next() != b & 7 { a += 1 } }",
    },
    "index_out_of_range_in_a_trip_that_never_runs": {
        "setup": "for i in 0..6 { if i < len(key) { a += T[i] + key[i]; S[i] = a } }"
    },
    "local_index_out_of_range_in_a_trip_that_never_runs": {
        "setup": "var v = [a, b, 1, 2]; for i in 0..6 { if i < len(key) { v[i] += v[3 - i] } }; S = v"
    },
    "division_by_zero_in_a_trip_that_never_runs": {
        "setup": "for i in 0..4 { if i >= len(key) { a += 12 / i + 12 % i; b <<= i - 1; a += 1 << (i - 1) } }"
    },
    "loop_that_counts_only_in_trips_that_never_run": {
        "setup": "for i in 0..3 { if i >= len(key) { for j in 0..i { a += T[j + 1] } } }"
    },
    "function_of_a_byte_with_narrow_bounds": {
        "top": "fn f(w: u8) -> u8 { return ((T[w] * 3 + w) <<< 1) ^ (w * w) }",
        "body": "x[0] = f(x[1] & 3)",
    },
    "function_of_a_bool": {
        "top": "fn f(c: bool) -> u8 { let w = u8(c) + 7; return (w * w + w) <<< w }",
        "body": "x[0] = f(x[1] < 100)",
    },
    "long_tuple_carried_by_a_loop": {
        "setup": "var p = ([a; 20], b)\n"
        "for i in 0..len(key) { let v, w = p; p = (v + w, v[3] ^ key[i]) }\n"
        "let v, w = p; a = sum(v) + w"
    },
    "variable_of_a_rolled_comprehension_used_again": {
        "top": "fn f(w: u8) -> u8 { return sum([u8(i) * w + u8(j) for i in 0..40 for j in 0..2]) }",
        "setup": "for _ in 0..2 { if a > b { b ^= sum([u8(i) * a for i in 0..70]) }; a += f(b) }",
    },
    "comprehension_in_a_loop_in_an_arm": {
        "top": "state L: u8[70]",
        "setup": "for _ in 0..2 { if a > b { L ^= [u8(i) * a for i in 0..70] }; a += L[b & 63] }",
    },
    "array_declared_again_after_a_return": {
        "setup": "for i in 0..3 { if a == 7 { return }; var v = [a, b, 1, 2]; v[b & 3] += 1; a += sum(v) }"
    },
    "index_narrowed_after_a_return": {"setup": "if b > 99 { return }; a &= 3; S[a] = T[a]"},
    "index_narrowed_in_state_in_an_arm": {"setup": "s = a; if b > 99 { s &= 3; S[s] = T[s] }"},
    "index_narrowed_in_memory_in_an_arm": {
        "setup": "var v = [a, b]; v[a & 1] += 1; if b > 99 { v %= 3; a = [a, b, s][v[b & 1]] }"
    },
    "ints_changed_after_a_return": {
        "setup": "var m, ms = 0, [0, 0, 0, 0]; if b > 99 { return }\n"
        "m = 1; ms = [1, 2, 3, 4]; ms[len(key) - 1] = 2; a += T[m - 1] + u8(9 / ms[len(key) - 1])"
    },
    "return_on_a_length": {"setup": "if len(key) == 2 { s = 5; return }; S[a & 3] = b"},
    "return_of_a_long_array_from_a_loop": {
        "top": "fn f(w: u8, n: int) -> u8[70] {\n"
        "for i in 0..n { if w & 3 == u8(i) { return [w + u8(j) for j in 0..70] } }\nreturn [w; 70] }",
        "setup": "a = f(a, len(key))[b & 63]",
    },
    "argument_that_the_callee_overwrites": {
        "top": "fn f(v: u8[4]) -> u8 { S[1] = 0; S[s & 3] += 1; return v[1] + v[s & 3] }",
        "setup": "S = [a, b, a, b]; s = a; b = f(S)",
    },
    "array_assigned_from_itself": {
        "top": "state L: u8[70]",
        "setup": "L = [a + u8(i) for i in 0..70]; L = reverse(L); L = rotate_left(L, 3); a = L[b & 63]",
    },
    "empty_arrays": {
        "top": "state none: u8[0]",
        "setup": "var e: u8[0]; for i in 0..len(key) { e = none; none = e; S = S ++ e }",
    },
    "rows_picked_at_run_time": {
        "top": "state M: u24[3][5]",
        "setup": "for i in 0..len(key) { M[a % 3] = M[b % 3] + u24(key[i]); M[i % 3][b % 5] ^= 77 }",
        "body": "x[0] = u8(sum(M[x[1] % 3]) + M[2][x[2] % 5])",
    },
    "negative_ints": {
        "top": "const N = [-5, 3, -1, 70000]",
        "setup": "let n = N[len(key) - 1]\n"
        "S = [u8(n / 3), u8(n % 3), u8(u64(n) >> 50), u8((u24(a) <<< n) >> 3)]; a += u8(n >> len(key))",
    },
    "bools_in_state": {
        "top": "state flags: bool[4]",
        "setup": "flags[a & 3] = b > 9; flags[1] = not flags[2]",
        "body": "if flags[x[0] & 3] or flags[1] { x[1] += 1 }",
    },
    "count_that_is_constant_only_in_limbs": {
        "body": "let n = (u64(x[0]) << 32) + (u64(x[1]) << 40) * u64(x[2]) + 77\n"
        "x[0] = u8(join_le(x) >>> (n * n)); x[1] = x[1] >>> (n * n); x[2] = u8(u128(x[2]) >>> (n * n))"
    },
}


@pytest.mark.parametrize("name", CORNERS)
def test_corner(name):
    text = _FRAME.format_map({"top": "", "setup": "", "body": ""} | CORNERS[name])
    Subject(text, key_count=15).check_everything()
