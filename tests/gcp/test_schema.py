from moorage.activities.providers.gcp.schema import overlaid


def test_an_update_keeps_live_settings_but_none_that_the_sdk_could_not_send():
    addons = {"dnsCacheConfig": {"enabled": True}, "addonOfNextYear": {"enabled": True}}
    asked = {"httpLoadBalancing": {"disabled": True}}

    whole = overlaid({"addonsConfig": addons}, {"addonsConfig": asked}, "Cluster")

    assert whole == {"addonsConfig": {"dnsCacheConfig": {"enabled": True}, **asked}}
