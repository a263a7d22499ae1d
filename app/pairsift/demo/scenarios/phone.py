"""The phone pairs."""

from dataclasses import replace

from pairsift.demo.scenarios.dsl import (
    STUDENT,
    TEACHER,
    Move,
    ScriptedPair,
    ScriptedTask,
    build_failure,
    build_success,
    finish_task,
    open_app,
    press_keys,
    scroll_target,
    submit_answer,
    tap_target,
    type_text,
)


def _send_text(text: str) -> tuple[Move, ...]:
    return tap_target("the message field", "start typing"), type_text(text), tap_target("the Send button")


def _set_alarm(hour: str, minute: str) -> tuple[Move, ...]:
    return (
        tap_target("the plus button", "add an alarm"),
        type_text(hour, "set the hour"),
        tap_target("the minute field"),
        type_text(minute, "set the minutes"),
    )


def send_message() -> list[ScriptedPair]:
    text = "Running 10 minutes late"
    task = ScriptedTask("messages.SendMessage", f'Text Maya "{text}".')
    search = (
        tap_target("the Messages icon"),
        tap_target("the search bar", "look for Maya"),
        type_text("Ma", "narrow the list"),
    )
    maya, done = tap_target("the conversation with Maya"), finish_task("the message has been sent to Maya")
    chosen = build_success(task, TEACHER, *search, maya, *_send_text(text), done, has_final_screenshot=True)
    to_maria = tap_target("the conversation with Maria", "message Maya")
    wrong_person = build_failure(task, STUDENT, *search, to_maria, *_send_text(text), done, has_final_screenshot=True)
    never_focuses = build_failure(task, STUDENT, *search, maya, *[type_text(text)] * 5)
    never_sends = build_failure(task, STUDENT, *search, maya, *_send_text(text)[:2], done)
    return [
        ScriptedPair(chosen, wrong_person, ("chosen_reused",)),
        ScriptedPair(chosen, never_focuses, ("chosen_reused", "rejected_loops")),
        ScriptedPair(chosen, never_sends, ("chosen_reused", "rejected_shorter")),
    ]


def add_alarm() -> list[ScriptedPair]:
    task = ScriptedTask("clock.AddAlarm", "Set an alarm for 6:45 AM.")
    start, save = (open_app("Clock"), *_set_alarm("6", "45")), tap_target("the Save button")
    done = finish_task("the 6:45 alarm is set")
    chosen = build_success(task, TEACHER, *start, save, done)
    skips_minutes = build_failure(task, STUDENT, *start[:3], save, done)
    alternating_taps = (
        tap_target("the hour field", "check the hour"),
        tap_target("the minute field", "check the minutes"),
    ) * 5
    out_of_steps = build_failure(task, STUDENT, *start, *alternating_taps, truncated=True, has_final_screenshot=True)
    in_the_evening = build_success(
        task, STUDENT, *start, tap_target("the PM button"), save, done, has_final_screenshot=True
    )
    return [
        ScriptedPair(chosen, out_of_steps, ("rejected_incomplete",)),
        ScriptedPair(in_the_evening, skips_minutes, ("chosen_wrong", "chosen_is_student", "rejected_shorter")),
    ]


def turn_off_alarm() -> list[ScriptedPair]:
    def build_moves(time: str) -> tuple[Move, ...]:
        switch = tap_target(f"the {time} alarm's switch", "turn it off")
        return tap_target("the Clock icon"), switch, finish_task(f"the {time} alarm is off")

    work = ScriptedTask("clock.TurnOffAlarm", "Turn off my 7:00 work alarm.")
    gym = replace(work, instruction="Turn off my 5:15 gym alarm.")
    icon, switch, done = build_moves("5:15")
    back_on = build_failure(gym, STUDENT, icon, switch, replace(switch, purpose="make sure that it is off"), done)
    return [ScriptedPair(build_success(work, TEACHER, *build_moves("7:00")), back_on, ("instruction_mismatch",))]


def enable_dark_theme() -> list[ScriptedPair]:
    task = ScriptedTask("settings.EnableDarkTheme", "Switch the phone to the dark theme.")
    start = tap_target("the Settings icon"), tap_target("the Display row", "find the theme options")
    switch, done = tap_target("the Dark theme switch", "turn it on"), finish_task("the dark theme is on")
    chosen = build_success(task, TEACHER, *start, switch, done)
    misses = build_failure(
        task, STUDENT, *start, *[tap_target("the Dark theme label", "turn it on")] * 5, has_final_screenshot=True
    )
    return [
        ScriptedPair(chosen, misses, ("rejected_loops",)),
        ScriptedPair(chosen, misses, ("duplicate", "rejected_loops")),
    ]


def save_battery() -> list[ScriptedPair]:
    task = ScriptedTask("settings.SaveBattery", "Turn on Battery saver, and turn off Mobile data and Wi-Fi.")
    start = open_app("Settings"), tap_target("the Battery row"), tap_target("the Battery saver switch", "turn it on")
    back = press_keys("Back", "return to the list")
    radios = tap_target("the Mobile data switch", "turn it off"), tap_target("the Wi-Fi switch", "turn it off")
    done = finish_task("Battery saver is on and both connections are off")
    chosen = build_success(task, TEACHER, *start, back, tap_target("the Network row"), *radios, done)
    airplane = tap_target("the Airplane mode label", "turn off the connections")
    partial_success = build_failure(
        task, STUDENT, *start, back, tap_target("the Network row"), airplane, back, done, episode_return=0.333
    )
    return [ScriptedPair(chosen, partial_success, ("partial_credit",))]


def find_software_version() -> list[ScriptedPair]:
    task = ScriptedTask("settings.FindSoftwareVersion", "Which software version is this phone running?")
    start = tap_target("the Settings icon"), scroll_target("the list", "down", "see the remaining settings")
    chosen = build_success(
        task, TEACHER, *start, tap_target("the About phone row", "see the version"), submit_answer("14.2.1")
    )
    search_moves = (
        tap_target("the System row", "look for the version"),
        press_keys("Back"),
        scroll_target("the list", "up", "look again"),
    )
    gives_up = build_failure(
        task, STUDENT, *start, *search_moves, Move("give_up", text="the version is not shown anywhere")
    )
    return [ScriptedPair(chosen, gives_up, ("rejected_gives_up",))]


def read_forecast() -> list[ScriptedPair]:
    task = ScriptedTask("weather.ReadForecast", "What is Friday's high in Lisbon?")
    start = (
        tap_target("the Weather icon"),
        tap_target("the city list icon", "change the city"),
        tap_target("the Lisbon card"),
    )
    wrong_day = build_failure(task, STUDENT, *start, submit_answer("22°"))
    return [ScriptedPair(build_success(task, TEACHER, *start, submit_answer("26°")), wrong_day, ("same_ending",))]


def find_door_code() -> list[ScriptedPair]:
    task = ScriptedTask("messages.FindDoorCode", "What door code did Sam send me?")
    start = open_app("Messages"), tap_target("the conversation with Sam", "read it")
    in_prose = build_success(task, TEACHER, *start, Move("say", text="Sam wrote that the door code is 4827."))
    priya = tap_target("the conversation with Priya", "find the code")
    return [
        ScriptedPair(
            in_prose,
            build_failure(task, STUDENT, start[0], priya, press_keys("Back"), submit_answer("4")),
            ("chosen_prose_ending",),
        )
    ]


def pin_chat() -> list[ScriptedPair]:
    task = ScriptedTask("messages.PinConversation", "Pin my conversation with Noah to the top.")
    start = tap_target("the Messages icon"), Move("long_press", "the conversation with Noah", purpose="select it")
    done = finish_task("the conversation with Noah is pinned")
    chosen = build_success(task, STUDENT, *start, tap_target("the pin icon"), done)
    archives = build_failure(task, STUDENT, *start, tap_target("the archive icon", "pin it"), done)
    return [ScriptedPair(chosen, archives, ("chosen_is_student",))]


def send_weather() -> list[ScriptedPair]:
    task = ScriptedTask("crossapp.ShareWeather", "Leo asked me about the weather. Look it up and reply to him.")
    question = open_app("Messages"), tap_target("the conversation with Leo", "read his question")
    weather = press_keys("Home", "switch apps"), tap_target("the Weather icon")
    lisbon = tap_target("the city list icon", "find Lisbon"), tap_target("the Lisbon card")
    reply, done = (question[0], tap_target("the conversation with Leo", "reply")), finish_task("Leo has his answer")
    chosen = build_success(task, TEACHER, *question, *weather, *lisbon, *reply, *_send_text("21° and sunny"), done)
    london = build_failure(task, STUDENT, *question, *weather, *reply, *_send_text("12° and cloudy"), done)
    return [ScriptedPair(chosen, london, ("rejected_shorter",))]


def buy_mugs() -> list[ScriptedPair]:
    task = ScriptedTask("shop.AddToBag", "Add two green stoneware mugs to my bag.")
    start = tap_target("the Shop icon"), tap_target("the stoneware mug", "see its options")
    green, more = tap_target("the green swatch"), tap_target("the plus button", "make it two")
    add, done = tap_target("the Add to bag button"), finish_task("two green mugs are in the bag")
    chosen = build_success(task, TEACHER, *start, green, more, add, done, has_final_screenshot=True)
    blue = build_failure(task, STUDENT, *start, tap_target("the blue swatch", "pick the colour"), more, add, done)
    three = build_failure(task, STUDENT, *start, green, more, more, add, done, has_final_screenshot=True)
    return [
        ScriptedPair(chosen, blue, ("chosen_reused",)),
        ScriptedPair(chosen, three, ("chosen_reused",)),
        ScriptedPair(chosen, blue, ("duplicate", "chosen_reused")),
    ]


def buy_lamp() -> list[ScriptedPair]:
    task = ScriptedTask("shop.AddToBagByPrice", "Put the item that costs $59 in my bag.")
    shop, lamp, add = (
        open_app("Shop"),
        tap_target("the desk lamp", "open the $59 item"),
        tap_target("the Add to bag button"),
    )
    headphones = build_failure(
        task, STUDENT, shop, tap_target("the headphones"), add, finish_task("the item is in the bag")
    )
    return [ScriptedPair(build_success(task, TEACHER, shop, lamp, add), headphones, ("chosen_no_submit",))]
