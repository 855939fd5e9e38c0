"""The tray's pictures. Each state has a shape of its own, so colour is never all that tells two apart."""

from functools import cache

from PIL import Image, ImageDraw

SIZE = 96
AMBER, RED, GREEN, BLUE, GREY = "#ffb000", "#ff4d4d", "#2ecc71", "#3d9bff", "#9aa0a6"
INK = "#202124"


@cache
def icon_for(indicator: str, opaque: bool = False) -> Image.Image:
    """Draw an indicator, on a dark ground where the tray cannot show a clear one."""
    image = Image.new("RGBA", (SIZE, SIZE), INK if opaque else f"{INK}00")
    draw, box = ImageDraw.Draw(image), (14, 14, 82, 82)
    match indicator:
        case "blocked":
            draw.polygon([(48, 8), (90, 84), (6, 84)], AMBER)
        case "responded":
            draw.rounded_rectangle(box, 8, GREEN)
        case "asking":
            draw.polygon([(14, 8), (90, 48), (14, 88)], AMBER)
        case "doubted":
            draw.rounded_rectangle(box, 8, RED)
            draw.rectangle((41, 22, 55, 54), INK)
            draw.rectangle((41, 62, 55, 75), INK)
        case "failed":
            draw.line(box, RED, 18)
            draw.line((14, 82, 82, 14), RED, 18)
        case "dead":
            draw.rectangle((39, 6, 57, 90), RED)
            draw.rectangle((20, 26, 76, 43), RED)
        case "working":
            draw.ellipse(box, BLUE)
        case "looping":
            draw.arc(box, 20, 310, RED, 15)
            draw.polygon([(52, 42), (90, 42), (86, 6)], RED)
        case "idle":
            draw.ellipse(box, None, GREY, 10)
        case "stale":
            draw.polygon([(48, 8), (88, 48), (48, 88), (8, 48)], GREY)
        case "unknown":
            draw.arc((24, 8, 72, 56), 180, 90, GREY, 13)
            draw.rectangle((42, 43, 54, 66), GREY)
            draw.rectangle((42, 75, 54, 88), GREY)
        case _:
            draw.rectangle((18, 41, 78, 55), GREY)
    return image
