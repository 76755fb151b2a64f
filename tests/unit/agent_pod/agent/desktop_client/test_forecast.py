from agent_pod.agent.desktop_client.forecast import SettingsForecast
from agent_pod.desktop_protocol.interface import StartSettings

USUAL, GERMAN, FRENCH = (StartSettings(locale=each) for each in (None, "de-DE", "fr-FR"))


def test_a_mixed_queue_keeps_the_usual_desktop():
    forecast = SettingsForecast()
    for wanted in (GERMAN, USUAL, GERMAN, FRENCH):
        forecast.note(wanted)
        assert forecast.expected == USUAL


def test_a_compiled_locale_is_kept_only_while_it_is_expected():
    forecast = SettingsForecast()
    forecast.note(GERMAN)
    forecast.note(GERMAN)
    forecast.compiled_locale = b"German"
    forecast.note(GERMAN)
    assert (forecast.expected, forecast.compiled_locale) == (GERMAN, b"German")
    forecast.note(FRENCH)
    assert (forecast.expected, forecast.compiled_locale) == (USUAL, b"")
