"""The test suite of the job that `doctor --live` runs."""

import pathlib
import tempfile
import unittest


class Hello(unittest.TestCase):
    def test_the_word_is_there(self) -> None:
        print("Real suites print a lot.\n" * 2000)
        with tempfile.TemporaryFile() as scratch:
            scratch.write(b"They also write temporary files.")
        self.assertIn("hello", pathlib.Path("hello.txt").read_text().lower())
