"""Line icons on a 24 by 24 grid. Each is a list of semicolon-separated shapes for `masks.render_icon`.

line x y x y ... | ring x y r | arc x y r from to | frame x0 y0 x1 y1 r | dot x y r | block x0 y0 x1 y1 r
| fill x y x y ...
"""

_RAYS = (
    "line 12 2 12 4; line 12 20 12 22; line 2 12 4 12; line 20 12 22 12;"
    "line 5 5 6.3 6.3; line 17.7 17.7 19 19; line 5 19 6.3 17.7; line 17.7 6.3 19 5"
)
_STAR = "12 3 14.8 8.9 21.2 9.7 16.5 14.2 17.7 20.6 12 17.5 6.3 20.6 7.5 14.2 2.8 9.7 9.2 8.9 12 3"

ICONS = {
    "alarm": "ring 12 13 8; line 12 9 12 13 14.5 15; line 3 6 6 3; line 18 3 21 6",
    "archive": "frame 3 4 21 9 1; line 5 9 5 20 19 20 19 9; line 10 13 14 13",
    "back": "line 20 12 4 12; line 11 5 4 12 11 19",
    "backpack": "block 4 6 20 22 5; arc 12 6 3 180 360; block 1.6 13 3.4 20 1; block 20.6 13 22.4 20 1",
    "backspace": "line 8 5 21 5 21 19 8 19 2 12 8 5; line 11.5 9.5 16.5 14.5; line 16.5 9.5 11.5 14.5",
    "bag": "line 5 8 19 8 20 21 4 21 5 8; arc 12 7 3.5 180 360; line 8.5 7 8.5 11; line 15.5 7 15.5 11",
    "battery": "frame 7 5 17 22 2; line 10.5 2.5 13.5 2.5; block 9.5 12 14.5 19.5 0.5",
    "battery_level": "block 2 7 20 17 2.5; block 20.8 10 22.4 14 0.8",
    "bell": "arc 12 10 6 180 360; line 6 10 6 14 4 17 20 17 18 14 18 10; line 10.5 21 13.5 21",
    "bluetooth": "line 7 7 17 17 12 22 12 2 17 7 7 17",
    "bottle": "block 7.5 6.5 16.5 23 3; block 9.5 3.2 14.5 5.8 0.8; block 10.5 1 13.5 2.6 0.8",
    "calendar": "frame 4 5 20 21 2; line 4 10 20 10; line 8 3 8 6; line 16 3 16 6",
    "camera": "frame 3 7 21 20 2.5; ring 12 13.5 3; line 8 7 9.5 4 14.5 4 16 7",
    "chat": "frame 3 4 21 17 3; line 7 17 7 21 12 17; line 8 9 16 9; line 8 12.5 13 12.5",
    "check": "line 5 12.5 10 17.5 19 7",
    "clock": "ring 12 12 9; line 12 7 12 12 15.5 14",
    "close": "line 6 6 18 18; line 18 6 6 18",
    "cloud": "dot 7 14.5 4.5; dot 12.5 11 5.5; dot 18 15 4; block 7 13 18 19 0",
    "file": "line 5 3 14 3 19 8 19 21 5 21 5 3; line 9 13 15 13; line 9 17 15 17",
    "folder": "line 3 5 9.5 5 11.5 8 21 8 21 19 3 19 3 5",
    "forward": "line 15 6 20 11 15 16; line 20 11 9 11; arc 9 16 5 180 270; line 4 16 4 19",
    "globe": "ring 12 12 9; line 3 12 21 12; arc 20 12 12 132 228; arc 4 12 12 312 408",
    "headphones": "arc 12 12 8.5 180 360; block 2.5 11.5 8 21 2.4; block 16 11.5 21.5 21 2.4",
    "inbox": "frame 3 4 21 20 2; line 3 13 8 13 10 16 14 16 16 13 21 13",
    "info": "ring 12 12 9; line 12 11.5 12 16.5; dot 12 8 1.2",
    "lamp": "fill 8 2 16 2 20 12 4 12; line 12 12 12 20; block 7 20 17 22.5 1.2",
    "list": "line 9 6 21 6; line 9 12 21 12; line 9 18 21 18; dot 4 6 1.4; dot 4 12 1.4; dot 4 18 1.4",
    "lock": "frame 5 11 19 21 2; arc 12 7 4 180 360; line 8 7 8 11; line 16 7 16 11",
    "mail": "frame 3 5 21 19 2; line 4 7 12 13 20 7",
    "minus": "line 5 12 19 12",
    "more": "dot 12 5 1.8; dot 12 12 1.8; dot 12 19 1.8",
    "mug": "block 3 5 17 20 3; arc 17 11.5 3.8 270 450",
    "music": "line 9 18 9 5 20 3 20 16; dot 6.5 18 3.4; dot 17.5 16 3.4",
    "next": "line 9.5 6 15.5 12 9.5 18",
    "pencil": "line 4 20 5 15 16 4 20 8 9 19 4 20; line 13.5 6.5 17.5 10.5",
    "photo": "frame 3 4 21 20 3; line 4 17 10 11 18 19; dot 16 9 1.7",
    "pin": "line 7 3 17 3; line 9 3 9 10 6 15 18 15 15 10 15 3; line 12 15 12 21.5",
    "place": "arc 12 10 7 145 395; line 6.3 14 12 21.5 17.7 14; dot 12 10 2.2",
    "plus": "line 12 5 12 19; line 5 12 19 12",
    "rain": "dot 7 11 4; dot 12.5 8 5; dot 17.5 11.5 3.5; block 7 10 17.5 15 0;"
    "line 8 18 7 21; line 12.5 18 11.5 21; line 17 18 16 21",
    "reply": "line 9 6 4 11 9 16; line 4 11 15 11; arc 15 16 5 270 360; line 20 16 20 19",
    "search": "ring 10.5 10.5 6.5; line 15.5 15.5 20.5 20.5",
    "send": "fill 3 4 22 12 3 20 5 13.2 13 12 5 10.8",
    "shift": "line 12 4 20 13 15.5 13 15.5 19 8.5 19 8.5 13 4 13 12 4",
    "signal": "block 3 15 6.5 20 1; block 8 12 11.5 20 1; block 13 8 16.5 20 1; block 18 4 21.5 20 1",
    "sliders": "line 4 7 20 7; line 4 17 20 17; dot 9 7 3.2; dot 15 17 3.2",
    "sound": "line 3 9 7 9 12 5 12 19 7 15 3 15 3 9; arc 12 12 5 320 400; arc 12 12 9 315 405",
    "star": f"line {_STAR}",
    "star_filled": f"fill {_STAR}; line {_STAR}",
    "sun": f"dot 12 12 5; {_RAYS}",
    "timer": "ring 12 13.5 8; line 12 13.5 15 10.5; line 9.5 2 14.5 2",
    "trash": "line 4 7 20 7; line 6 7 7 21 17 21 18 7; line 9 7 9.5 3.5 14.5 3.5 15 7",
    "video": "frame 2 6 16 18 2.5; line 16 11 22 7.5 22 16.5 16 13",
    "wifi": "arc 12 19.5 14 226 314; arc 12 19.5 9.5 226 314; arc 12 19.5 5 226 314; dot 12 19 1.6",
}
