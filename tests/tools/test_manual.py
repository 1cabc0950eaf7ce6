"""The man pages render cleanly, and cover what the commands take."""
import re
import unittest

from installation import BUILD, Case, run

PAGES = BUILD / "share/man"


@unittest.skipUnless(run("sh", "-c", "man --version").stdout.startswith("man "), "man is missing, or is a stub")
class Manual(Case):
    def page(self, name):
        return self.output_of("man", "--warnings=w", "-M", PAGES, name,
                              variables={"MANWIDTH": "80", "LC_ALL": "C.UTF-8", "MANOPT": ""})

    def test_each_command_has_a_page(self):
        for command in {path.name for path in (BUILD / "bin").iterdir()} - {"mpiCC", "mpjrun.sh"}:
            text = self.page(command)
            self.assertIn(command, re.search(r"NAME\n(.*?) - ", text, re.DOTALL)[1].replace(",", " ").split())
            self.assertNotRegex(text, r"`|\]\(|\| --- \||(?m:^ *##)", "Markdown is left in the page")

    def test_options_are_described(self):
        for command in "mpiexec", "mpicc":
            # A wrapper passes --help on to its compiler.
            usage = self.output_of(BUILD / "bin" / command, "--help", variables={"MPI_CC": "true"})
            options = re.findall(r"^  (-[\w-]+)", usage, re.MULTILINE)
            self.assertGreater(len(options), 4)
            words = re.findall(r"[\w-]+", self.page(command))
            missing = [option for option in options if option not in words]
            self.assertEqual(missing, [], f"docs/running.md lacks these options of {command}")

    def test_settings_are_described(self):
        settings = re.findall(r"^(WEFT_\w+)=", self.output_of(BUILD / "bin/weft-info"), re.MULTILINE)
        for command in "mpiexec", "weft-info":
            self.assertEqual(re.findall(r"^ +(WEFT_\w+)\n.*(?:\n.+)*?\n +Values: ", self.page(command), re.M), settings)


if __name__ == "__main__":
    unittest.main()
