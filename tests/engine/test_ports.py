from moorage.runtime.ports import free_port, listen


def port_of(listener):
    with listener:
        return listener.getsockname()[1]


def test_a_free_port_goes_to_nobody_who_asks_for_any():
    kept = {free_port() for _ in range(20)}
    assert kept.isdisjoint(port_of(listen(0)) for _ in range(5000))


def test_a_server_can_ask_for_a_free_port_by_number():
    port = free_port()
    assert port_of(listen(port)) == port


def test_the_preferred_port_is_given_unless_it_is_taken():
    port = free_port()
    assert free_port(port) == port
    with listen(port):
        assert free_port(port) != port
