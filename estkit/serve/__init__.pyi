from .application import app as app
from .server import run as run
from .settings import Settings as Settings
