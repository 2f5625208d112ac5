"""The rows behind format_2.json: it holds the columns after 64, and the features summed over the rest."""

ROWS = [
    {
        "note": f"pump {row} is very loud today",
        "likes": ["abc"[row % 3], "xy"[row % 2]],
        "when": f"2027-01-{1 + row // 4:02}T{row * 5 % 24:02}:00:00+02:00",
        "opened": f"20{row * 7 % 20:02}-05-06",
        "stamp": 1_700_000_000 + 60 * row,
        "shop_id": row % 5,
        "wait": f"{row % 3}h 30m",
    }
    for row in range(100)
]
