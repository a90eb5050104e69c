from tests.saver.conftest import address, client, config, new_saver, saver  # noqa: F401
