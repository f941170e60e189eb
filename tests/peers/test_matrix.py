import matrix
import pytest

pytestmark = pytest.mark.slow

RECORD = "KEY = {}\nPLAINTEXT = 0000000000000000\nCIPHERTEXT = {}\n\n"
RIGHT = RECORD.format("00" * 16, "21a5dbee154b8f6d")


@pytest.mark.parametrize(
    ("text", "status", "summary"),
    [
        (RIGHT, 0, "1 passed, 0 FAILED, 0 not run"),
        (RIGHT + RECORD.format("00" * 16, "00" * 8), 1, "0 passed, 1 FAILED, 0 not run"),
        (RIGHT + RECORD.format("00" * 300, "00" * 8), 3, "0 passed, 0 FAILED, 1 not run"),
    ],
    ids=["passed", "failed", "not run"],
)
def test_every_record_counts(text, status, summary, tmp_path, capsys):
    (tmp_path / "block").mkdir()
    (tmp_path / "block" / "rc5.rsp").write_text(text)
    assert matrix.main(["rc5", "--target", "pentium", "--emit", "obj", "--vectors", str(tmp_path)]) == status
    assert summary in capsys.readouterr().out
