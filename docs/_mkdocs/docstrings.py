"""A Griffe extension that completes the public docstrings for the reference, and checks them.

"The other arguments are those of `auc`." gives way to those arguments, and a public name in single
backticks becomes a link. A gap that remains is a warning, which fails the strict build.
"""

import re

import griffe
from mkdocs.plugins import get_plugin_logger

log = get_plugin_logger("docstrings")

BORROWING = re.compile(
    r" *The\s+(?:other\s+)?arguments\s+are\s+(?:those\s+of\s+)?`([\w.]+)`('s)?\."
)
NAME = re.compile(r"(?<![`\[])`([\w.]+)`(?!`)")
Kind = griffe.DocstringSectionKind


def _public_modules(module):
    """Those with an ``__all__``, and the adapters, which their package does not import."""
    for name in ("baseline", "datasets", "files", "plot", "spark"):
        yield module[name]
    yield from (each for each in module["integrations"].modules.values() if each.exports)


def _public_names(package):
    """Each public name's object, by the path that users import."""
    # The top level loads lazily, so only its stub lists the names.
    found = {
        f"{package.path}.{name}": member.final_target
        for name, member in package.members.items()
        if member.is_alias and not name.startswith("_")
    }
    for module in _public_modules(package):
        for name in map(str, module.exports):
            member = module.members[name]
            if not member.is_alias and member.is_module:  # spark.evaluate names a file too
                member = module.members[name] = griffe.Alias(name, member[name], parent=module)
            found[f"{module.path}.{name}"] = _target(member)
    return found


def _target(member):
    return member.final_target if member.is_alias else member


def _methods(owner):
    members = owner.all_members.items() if owner.is_class else ()
    return {
        name: _target(member)
        for name, member in members
        if not name.startswith("_") and member.is_function and member.docstring
    }


def _entries(documented, *kinds):
    sections = documented.docstring.parsed
    return {
        name.lstrip("*"): entry
        for section in sections
        if section.kind in kinds
        for entry in section.value
        for name in entry.name.split(", ")
    }


def _arguments(documented):
    return [each for each in documented.parameters if each.name not in ("self", "cls")]


class Reference(griffe.Extension):
    def on_package(self, *, pkg, **_):
        public = _public_names(pkg)
        pkg.extra["reference"]["public"] = list(public)
        self.objects = public | {
            f"{path}.{name}": method
            for path, owner in public.items()
            for name, method in _methods(owner).items()
        }
        self.completed = set()
        for path in self.objects:
            self._complete(path)
        for path, documented in public.items():
            if documented.is_function and ">>>" not in documented.docstring.value:
                log.warning(f"{path} has no example")

    def _find(self, name, path):
        """The public path of a name in the docstring at ``path``. The nearest scope wins."""
        scopes = path.split(".")
        paths = (".".join([*scopes[:depth], name]) for depth in range(len(scopes), -1, -1))
        return next((each for each in paths if each in self.objects and each != path), None)

    def _complete(self, path):
        documented = self.objects[path]
        if documented.path in self.completed:
            return
        self.completed.add(documented.path)
        if documented.docstring is None:
            log.warning(f"{path} has no docstring")
            documented.docstring = griffe.Docstring("", parent=documented, parser="numpy")

        def as_link(name):
            target = self._find(name[1], path)
            return f"[{name[0]}][{target}]" if target else name[0]

        text = documented.docstring.value
        documented.docstring.value = NAME.sub(as_link, BORROWING.sub("", text))
        described = _entries(documented, Kind.parameters)
        if (borrowing := BORROWING.search(text)) and (lender := self._find(borrowing[1], path)):
            self._complete(lender)
            described = _entries(self.objects[lender], Kind.parameters) | described
        self._set_parameters(documented, described)

        # The arguments of a result's constructor are its fields.
        fields = _entries(documented, Kind.attributes)
        for argument in _arguments(documented):
            entry = described.get(argument.name)
            if not (entry and entry.description) and argument.name not in fields:
                log.warning(f"{path} does not describe its argument {argument.name}")

    @staticmethod
    def _set_parameters(documented, described):
        """List them in the signature's order, with its defaults."""
        entries = [
            griffe.DocstringParameter(
                entry.name,
                description=entry.description,
                # Griffe reads the hyphen as a minus.
                annotation=str(entry.annotation or "").replace(" - like", "-like"),
                value=argument.default,
            )
            for argument in _arguments(documented)
            if (entry := described.get(argument.name))
        ]
        sections = documented.docstring.parsed
        sections[:] = [each for each in sections if each.kind is not Kind.parameters]
        if entries:
            sections.insert(1, griffe.DocstringSectionParameters(entries))
