from tests.http.fixtures import admin, alone, guarded, rest, user

__all__ = ["admin", "alone", "guarded", "rest", "user"]
