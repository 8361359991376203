from tests.acceptance.conftest import workers  # noqa: F401
