"""Claude's browser toolset: it reads a page as a tree, and acts on references.

`members` checks a call's input, and `tool` plans it. `addresses` and `uploads` say where the model
may go and what it may attach. `state` writes the list of tabs that goes with each result, and
`new_controls` chooses what the model reads unasked.
"""

from agent_pod.agent.tools.browser.tool import BrowserTool

TOOL = BrowserTool
