from dataclasses import astuple
from datetime import date, datetime

import pytest

from gnsswatch import InputError
from gnsswatch.capture.site import Site
from gnsswatch.core.gpstime import gps_calendar


@pytest.mark.parametrize(
    "typed",
    [
        "-33.51,-70.25,520",
        " -33.51 , -70.25 , 520 m ",
        "-33.51 -70.25 +520",
        "(\u221233.51; \u221270.25; 520)",
        "33.51S,70.25W,520",
        "s33.51 w70.25 520",
        "33.51° S, 70.25° W, 520m",
        "33°30'36\"S 70°15'W 520",
        "-33°30.6', -70°15', 520",
        ("-33.51", -70.25, 520),
    ],
)
def test_a_position_as_people_type_it(typed):
    assert astuple(Site.of(position=typed).position) == pytest.approx((-33.51, -70.25, 520))


@pytest.mark.parametrize(
    "typed",
    [
        *(
            "",
            "48.8,2.2",
            "48,8,2,2,60",
            "2.2E,48.8N,60",
            "-33.5S,70W,5",
            "48°61'N,2E,5",
            "nan,0,0",
            "91,0,0",
        ),
        *("4200952,172458,4780111", (1, 2), (float("nan"), 0, 0), (0, 0, 1e6), 5),
    ],
)
def test_a_bad_position_is_refused(typed):
    with pytest.raises(InputError, match="LAT,LON,HEIGHT"):
        Site.of(position=typed)


@pytest.mark.parametrize(
    ("typed", "first", "last"),
    [
        ("2024-09-05", "2024-09-04T09:00", "2024-09-06T13:00"),
        (" 2024/9/5 ", "2024-09-04T09:00", "2024-09-06T13:00"),
        (date(2024, 9, 5), "2024-09-04T09:00", "2024-09-06T13:00"),
        (datetime(2024, 9, 5, 15), "2024-09-05T00:00", "2024-09-06T04:00"),
        ("2024-09-05 15:00 UTC", "2024-09-05T14:00", "2024-09-05T16:00"),
        ("2024-09-05T15:00+09:00", "2024-09-05T05:00", "2024-09-05T07:00"),
    ],
)
def test_what_a_date_can_mean(typed, first, last):
    span = [gps_calendar(gps_s) for gps_s in Site.of(date=typed).date_span_s()]
    assert span == [datetime.fromisoformat(first), datetime.fromisoformat(last)]
