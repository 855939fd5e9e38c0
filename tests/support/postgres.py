"""A real PostgreSQL server of the tests' own, which they may stop and start."""

import os
import shutil
import subprocess
import tempfile
from glob import glob
from pathlib import Path

from tests.support.serving import free_port

PASSWORD = "s3cret-of-the-team"


def programs():
    """The folder that holds initdb: on PATH, or where Debian puts it."""
    found = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, *settings):
        self._programs, self._settings, self.port = programs(), settings, free_port()
        self._folder = Path(tempfile.mkdtemp())
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(
            "initdb", "-Dcluster", "-Uteam", "-Apassword", "--pwfile=password", "-EUTF8", "--no-locale", "--no-sync"
        )
        self.start()

    def start(self):
        settings = (f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", *self._settings)
        self._run("pg_ctl", "start", "-Dcluster", "-llog", "-o", " ".join(f"-c {setting}" for setting in settings))

    def crash(self):
        """No checkpoint is written, so the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "-Dcluster", "-mimmediate")

    def empty_store(self):
        """Dropping the last test's schema is much quicker than making a database."""
        import psycopg

        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            others = "FROM pg_stat_activity WHERE application_name = 'blueclaw'"
            connection.execute(f"SELECT pg_terminate_backend(pid) {others}; DROP SCHEMA IF EXISTS blueclaw CASCADE")
        return self._url("postgres")

    def new_database(self, options):
        import psycopg

        name = f"store_{os.urandom(4).hex()}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self._url(name)

    def close(self):
        self.crash()
        shutil.rmtree(self._folder)

    def _url(self, database):
        return f"postgresql://team:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, env={"PATH": os.defpath}, capture_output=True)
        assert done.returncode == 0, done.stderr
