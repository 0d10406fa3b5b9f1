from tests.canbus.conftest import car

__all__ = ["car"]
