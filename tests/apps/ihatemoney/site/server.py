import contextlib
import os
import sys

from ihatemoney.run import create_app

# Releases with currencies would fetch exchange rates from a remote service.
with contextlib.suppress(ImportError):
    from ihatemoney.currency_convertor import CurrencyConverter

    CurrencyConverter.get_rates = lambda self: {"XXX": 1.0}


class Settings:
    SQLALCHEMY_DATABASE_URI = f"sqlite:///{os.environ['SITE_STATE']}/db.sqlite3"
    SECRET_KEY = "only-for-tests"
    SESSION_COOKIE_SECURE = False
    RATELIMIT_ENABLED = False
    MAIL_SUPPRESS_SEND = True
    MAIL_SERVER = "127.0.0.1"
    PASSWORD_HASH_METHOD = "pbkdf2:sha256:1"


app = create_app(Settings)

if __name__ == "__main__":
    app.run("127.0.0.1", int(sys.argv[1]))
