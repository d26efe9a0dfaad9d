import json

import pytest
from support import scenario, simulate

from gnsswatch import InputError
from gnsswatch.bench.manifest import read_manifest
from gnsswatch.bench.truth import Truth
from gnsswatch.cli.main import run

HEADER = "path,attack,onset_s,end_s,class,format,rate\n"
ROW = "sky.bin,spoofing,4.5,9,simplistic,ci8,2.048M\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    attack = {"start_s": 4.5, "advantage_db": 8, "delay_us": 20}
    simulate(scenario(10, attack=attack)).tofile(folder / "sky.bin")
    return folder


def read(folder, text):
    (folder / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_manifest(folder / "list.csv")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + (HEADER + ROW).replace("\n", "\r\n"),
        "Our range, day 2\n\n" + HEADER + ",,,,,,\n" + ROW + "\n",
        (HEADER + ROW).replace(",", ";").replace("4.5", "4,5"),
        (HEADER + ROW).replace(",", "\t"),
        "File, Kind, Onset (s), End, CLASS, Format, Rate, Notes\n"
        '"sky.bin", Spoofing, 4.5, 9, 1, CI8, 2048000, hi\n',
    ],
)
def test_other_spellings_of_a_manifest_mean_the_same(folder, text):
    (plain,), (other,) = read(folder, HEADER + ROW), read(folder, text)
    assert other.truth == Truth(spoofing_s=4.5, spoofing_counts_from_s=4.5, end_s=9)
    assert other.key == plain.key != read(folder, HEADER + ROW.replace("4.5", "4"))[0].key


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no line names the columns"),
        (HEADER, "lists no recordings"),
        ((HEADER + ROW).encode("utf-16"), "not UTF-8"),
        (HEADER.replace("onset_s", "onest") + ROW, "line 1: unknown column 'onest'. Use onset_s"),
        (HEADER.replace("end_s", "onset") + ROW, "onset_s is there twice"),
        (HEADER + ROW + ROW, "line 3: it repeats line 2"),
        (HEADER + ROW + ROW.replace("sky", "gone"), "line 3: .*gone.bin: No such file"),
        (HEADER + ROW.replace("ci8", "cu8"), "line 2: .*ci8"),
        (HEADER + ROW.replace("2.048M", ""), "rate is not known"),
        (HEADER + ROW.replace("4.5", "4,5"), "'2.048M' is in a column that has no name"),
        (HEADER + ROW.replace("4.5", '"1,200"'), "onset_s is '1,200'"),
        (HEADER + ROW.replace("4.5", "nan"), "onset_s is 'nan'"),
        (HEADER + ROW.replace("4.5", ""), "needs an onset_s"),
        (HEADER + ROW.replace("4.5,9", "11,"), "end of the recording, at 10 s"),
        (HEADER + ROW.replace(",9,", ",4,"), "end_s 4 has to come after"),
        (HEADER + ROW.replace("spoofing", ""), "attack is empty"),
        (HEADER + ROW.replace("spoofing", "jamming"), "does not go with"),
        (HEADER + "sky.bin,none,3,,,ci8,2.048M", "leave onset_s and end_s empty"),
    ],
)
def test_a_bad_manifest_is_named_with_its_line(folder, text, words):
    with pytest.raises(InputError, match=words):
        read(folder, text)


def test_recordings_are_scored_against_their_rows(folder, tmp_path):
    (folder / "range.csv").write_text(
        "name,path,attack,onset_s,class,start_s,duration_s,format,rate\n"
        "right,sky.bin,spoofing,4.5,simplistic,0.5,,ci8,2.048M\n"
        "lead-in,sky.bin,none,,,1,3,ci8,2.048M\n"
        "wrong,sky.bin,jamming,9.9,,,,ci8,2.048M\n"
    )
    flags = ["--manifest", folder / "range.csv", "--workers", "1", "--json", tmp_path / "r.json"]
    assert run(["bench", "attacks", *map(str, flags)]) == 0
    results = json.loads((tmp_path / "r.json").read_text())
    detector = results["detector"]
    assert results["setup"]["data"] == "recorded"
    assert [one["caught"] for one in results["runs"]] == [True, None, False]
    assert [one["quiet_s"] for one in results["runs"]] == pytest.approx([4, 3, 9.9])
    assert [one["name"] for one in detector["false_alarms"]] == ["wrong"]
    assert detector["total"]["within_limit"]["unaligned"]["count"] == 1
    assert results["epochs_by_family"]["spoofing"]["confusion"][1][1] > 500
