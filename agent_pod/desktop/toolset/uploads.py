"""`file_upload`: giving files to a file input, or to the chooser that a button opens."""

from contextlib import AsyncExitStack, suppress
from pathlib import Path

from agent_pod.desktop import home_files
from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.browser.devtools import Json
from agent_pod.desktop.browser.dom import Node
from agent_pod.desktop.browser.tabs import Tab
from agent_pod.desktop.toolset import form_values
from agent_pod.desktop.toolset.active_tab import reaching_browser
from agent_pod.desktop.toolset.form_targets import NOT_READ_BACK, FormTarget, FormTargets
from agent_pod.desktop.toolset.form_values import FormControl
from agent_pod.desktop.toolset.refs import answering
from agent_pod.desktop_protocol.browser_interface import Aim, PageAction
from agent_pod.desktop_protocol.interface import ActionError, InputStoppedError

_INTERCEPT = "Page.setInterceptFileChooserDialog"


class Uploads:
    def __init__(self, browser: Browser, targets: FormTargets) -> None:
        self._devtools = browser.tabs.devtools
        self._dom = browser.dom
        self._targets = targets

    async def aim(self, tab: Tab, action: PageAction) -> Aim:
        async with AsyncExitStack() as held:
            target, _ = await self._checked(tab, action, held)
            if target.control.kind != "file":
                return await self._targets.aim(target)
            reached = await self._targets.reached(target)
            with suppress(ActionError):  # Most file inputs are hidden or covered.
                return await self._targets.aim(target, reached)
            return Aim(label=target.label, controls=[reached])

    async def act(self, tab: Tab, action: PageAction) -> str:
        async with AsyncExitStack() as held:
            target, files = await self._checked(tab, action, held)
            node = target.node
            if target.control.kind != "file":
                node = await self._input_opened_by(target, held)
                async with answering(node.tab):
                    control = FormControl(**await self._dom.ask(node, "forms.describe"))
                form_values.check_takes_files(control, target.name, len(files))
            async with self._targets.changing():
                async with answering(node.tab):
                    await self._dom.ask(node, "forms.watchFiles")
                given = await self._targets.unless_page_goes_on(self._give(node, files))
        if given is None:
            return NOT_READ_BACK
        if given != [file.name for file in files]:
            raise InputStoppedError(f"{target.name} did not take the files. Look at the page.")
        return ""

    async def _checked(
        self, tab: Tab, action: PageAction, held: AsyncExitStack
    ) -> tuple[FormTarget, list[Path]]:
        if not action.paths:
            raise ActionError("file_upload needs paths.")
        files = [home_files.plain_file(Path.home(), path) for path in action.paths]
        target = await self._targets.of(tab, action, held)
        if target.control.kind != "other":
            form_values.check_takes_files(target.control, target.name, len(files))
        return target, files

    async def _input_opened_by(self, target: FormTarget, held: AsyncExitStack) -> Node:
        """It need not be in the page."""
        tab, opened = target.node.tab, list[Json]()

        def note(method: str, params: Json, session: str | None) -> None:
            if method == "Page.fileChooserOpened" and session in tab.sessions:
                opened.append(params)

        try:
            async with answering(tab):
                for session in tab.sessions:
                    await self._devtools.call(_INTERCEPT, session, enabled=True)
            with self._devtools.listening(note):
                await self._targets.click(target)
        finally:
            for session in tab.sessions:
                self._devtools.send(_INTERCEPT, session, enabled=False)
        if opened and (element := opened[-1].get("backendNodeId")):
            async with answering(tab):
                for document in await held.enter_async_context(self._dom.every_document(tab)):
                    if document.frame == opened[-1]["frameId"]:
                        return await self._dom.resolve(document, element)
        raise InputStoppedError(
            f"{target.name} was clicked, but opened no file input's chooser, so nothing was "
            "attached. Read the page for a file input, or for another button."
        )

    async def _give(self, node: Node, files: list[Path]) -> list[str]:
        paths = list(map(str, files))
        with reaching_browser():
            await self._devtools.call(
                "DOM.setFileInputFiles", node.session, objectId=node.object, files=paths
            )
        return list(await self._dom.ask(node, "forms.filesGiven"))
