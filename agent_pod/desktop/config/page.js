// What pages.py asks of a page. Each function takes a document, a shadow root or an element first.
(() => {
  const NAME_CHARS = 2000;
  // Up to this size, a plain element with text may be a button whose script listens for clicks.
  const BUTTON_CHARS = 100, BUTTON_HEIGHT = 120;
  // A shorter text would match by chance, so it counts only as a whole word in a field.
  const DISTINCT_CHARS = 6;
  const roles = names => names.split(" ").map(name => `[role=${name}]`).join();
  const BUTTONS = "button,input[type=submit],input[type=button],input[type=image],input[type=reset],"
    + roles("button");
  const TOGGLES = "input[type=checkbox],input[type=radio]," + roles("checkbox radio switch");
  const CONTROLS = `${BUTTONS},${TOGGLES},a[href],area,input,select,textarea,summary,label,option,`
    + roles("link menuitem menuitemcheckbox menuitemradio option tab treeitem combobox");
  const DIALOGS = "dialog,[aria-modal=true],.modal," + roles("dialog alertdialog");
  const OPAQUE = "canvas,embed,object,video,iframe,frame";
  const NOT_TYPED = /^(submit|button|image|reset|checkbox|radio|file|range|color)$/;

  const parent = node => node.assignedSlot ?? node.parentElement ?? node.getRootNode().host;
  const lineage = element => element ? [element, ...lineage(parent(element))] : [];
  const all = (root, selector) => [...Element.prototype.querySelectorAll.call(root, selector)];
  const byIds = (element, attribute) => (element.getAttribute(attribute) ?? "").split(/\s+/)
    .map(id => element.getRootNode().getElementById(id)).filter(Boolean);
  const edges = rect => [rect.left, rect.top, rect.right, rect.bottom];
  const onScreen = rect => rect.width > 0 && rect.right > 0 && rect.bottom > 0
    && rect.left < innerWidth && rect.top < innerHeight;
  const tidy = texts => [...new Set(texts.map(text =>
    (text ?? "").replace(/\s+/g, " ").trim().slice(0, NAME_CHARS).toWellFormed()).filter(Boolean))];
  // "×" or an icon font's private character tells a pattern nothing.
  const readable = names => names.some(name => /[\p{L}\p{N}]/u.test(name));
  const takesText = element => element.isContentEditable || element.matches("textarea")
    || (element.matches("input") && !NOT_TYPED.test(element.type));
  const shortText = element => element.textContent.length < 20 * BUTTON_CHARS
    && element.innerText?.length <= BUTTON_CHARS ? element.innerText : "";

  function* nodes(root, show) {
    const walker = document.createTreeWalker(root, show | NodeFilter.SHOW_ELEMENT);
    while (walker.nextNode()) {
      yield walker.currentNode;
      if (walker.currentNode.shadowRoot) yield* nodes(walker.currentNode.shadowRoot, show);
    }
  }

  // Every name that it has: what a person sees may differ from what a screen reader says.
  function namesOf(element) {
    const isField = takesText(element) || element.matches("select");
    const slotted = all(element, "slot").flatMap(slot => slot.assignedNodes({flatten: true}));
    return tidy([
      ...byIds(element, "aria-labelledby").map(each => each.textContent),
      element.getAttribute("aria-label"),
      ...[...element.labels ?? []].map(label => label.innerText),
      // What was typed is no label, and may be a secret.
      isField ? "" : element.innerText ?? element.textContent,
      slotted.map(node => node.textContent).join(" "),
      element.matches("input") && element.matches(BUTTONS)
        ? element.value || element.getAttribute("alt") || (element.type == "submit" ? "Submit" : "")
        : "",
      element.getAttribute("title"),
      element.getAttribute("alt"),
      ...(isField ? [] : all(element, "[alt],[aria-label],[title],svg title").slice(0, 10))
        .map(each => ["alt", "aria-label", "title"].map(name => each.getAttribute(name)).find(Boolean)
          ?? each.textContent),
    ]);
  }

  // The outermost element of those that show the hand is the one that a script made a button.
  function controlAround(element) {
    const line = lineage(element).filter(each => !each.matches("body,html"));
    const declared = line.find(each => each.matches(CONTROLS) || each.isContentEditable);
    const plain = line.findIndex(each => getComputedStyle(each).cursor != "pointer");
    const scripted = line.find(each => each.hasAttribute("onclick"));
    return declared ?? line.slice(0, plain < 0 ? undefined : plain).at(-1) ?? scripted;
  }

  function isImage(element) {
    if (element.matches("img") || element.closest("svg")) return true;
    if (element.matches("body,html") || element.firstElementChild) return false;
    return getComputedStyle(element).backgroundImage != "none"
      || getComputedStyle(element).maskImage != "none"
      || ["::before", "::after"].some(part => getComputedStyle(element, part).content != "none");
  }

  // What the dialog around a button says, without the names of its other controls.
  function question(element) {
    const dialog = lineage(element).find(each => each.matches(DIALOGS));
    if (!dialog) return [];
    const said = [...nodes(dialog, NodeFilter.SHOW_TEXT)].filter(node => node instanceof Text
      && node.parentElement?.checkVisibility() && !node.parentElement.closest(CONTROLS));
    return [dialog.getAttribute("aria-label"), said.map(node => node.data).join(" ")];
  }

  function choices(element) {
    if (element.matches("select")) return [...element.options].map(option => option.label);
    if (element.matches("input[type=radio]")) {
      return [...element.getRootNode().querySelectorAll("input[type=radio]")]
        .filter(each => each.name == element.name && each.form == element.form).flatMap(namesOf);
    }
    return [];
  }

  // What Enter presses from a field. Null if only a script knows.
  function pressedByEnter(element) {
    const highlighted = byIds(element, "aria-activedescendant").flatMap(namesOf);
    if (element.form) {
      const submits = "button,input[type=submit],input[type=image]";
      const button = [...element.getRootNode().querySelectorAll(submits)]
        .find(each => each.form == element.form && /^(submit|image)$/.test(each.type));
      if (button) return readable(namesOf(button)) ? [...highlighted, ...namesOf(button)] : null;
      const attribute = name => Element.prototype.getAttribute.call(element.form, name);
      return [...highlighted, ...all(element.form, BUTTONS).flatMap(namesOf),
        attribute("aria-label"), attribute("action")?.split("?")[0]];
    }
    if (element.matches("input[type=search],select," + roles("searchbox combobox"))) return highlighted;
    if (element.matches("input")) return null;
    // In a box for several lines, Enter is a line break or does what the nearest buttons do.
    const around = lineage(element).find(each => all(each, BUTTONS).length);
    return around ? all(around, BUTTONS).slice(0, 50).flatMap(namesOf) : [];
  }

  function describe(element) {
    if (element.nodeType != Node.ELEMENT_NODE) element = document.documentElement;
    const control = controlAround(element);
    const found = {address: location.protocol == "file:" ? "file:" : self.origin};
    if (element.matches(OPAQUE) && !control?.matches(CONTROLS)) {
      return {...found, unread: `it is a <${element.localName}>, which names no controls`};
    }
    if (control && (takesText(control) || control.matches("select"))) {
      const pressed = pressedByEnter(control);
      return {
        ...found,
        names: namesOf(control),
        takes_text: takesText(control),
        hides_text: control.type == "password",
        choices: tidy(choices(control)),
        list_is_open: control.matches("select:open"),
        by_enter: tidy([...pressed ?? [], ...question(control)]),
        unread_by_enter: pressed ? "" : "only the page's script knows what Enter does in this field",
      };
    }
    // A card or a row may be one control, with smaller ones drawn inside it.
    const own = [...element.childNodes].filter(node => node instanceof Text).map(node => node.data);
    const small = element.getBoundingClientRect().height <= BUTTON_HEIGHT && shortText(element);
    const image = isImage(element);
    let names = control ? namesOf(control) : tidy([
      ...["aria-label", "title", "alt"].map(name => element.getAttribute(name)),
      element.matches("body,html") ? "" : small || own.join(" "),
    ]);
    if (image && !readable(names)) {
      names = tidy(lineage(element).slice(0, 3).flatMap(each =>
        ["aria-label", "title"].map(name => each.getAttribute(name))));
    }
    const toggles = control?.matches(TOGGLES);
    if (toggles && !readable(names)) {
      names = tidy([lineage(control).slice(1, 4).map(each => each.innerText?.trim()).find(Boolean)]);
    }
    const pressed = control?.matches("input") && toggles ? pressedByEnter(control) : [];
    const nameless = (control || image || names.length) && !readable(names);
    return {
      ...found,
      names: tidy([...names, ...byIds(element, "aria-activedescendant").flatMap(namesOf),
        ...toggles || !(control || names.length) ? [] : question(element)]),
      choices: control ? tidy(choices(control)) : [],
      by_enter: tidy([...pressed ?? [], ...question(element)]),
      unread: nameless ? "it has no name" : "",
    };
  }

  function shows(text, wanted, inField) {
    if (wanted.length >= DISTINCT_CHARS) return text.includes(wanted);
    return inField && text.split(/\s+/).includes(wanted);
  }

  function boxesShowing(_, texts) {
    const rects = [];
    for (const node of nodes(document, NodeFilter.SHOW_TEXT)) {
      if (node instanceof Text) {
        const inField = node.parentElement?.isContentEditable;
        for (const wanted of texts.filter(each => shows(node.data, each, inField))) {
          for (let at = -1; (at = node.data.indexOf(wanted, at + 1)) >= 0;) {
            const range = new Range();
            range.setStart(node, at);
            range.setEnd(node, at + wanted.length);
            rects.push(...range.getClientRects());
          }
        }
      } else if (node.matches("input,textarea") && node.type != "password"
          && texts.some(each => shows(node.value, each, true))) {
        rects.push(node.getBoundingClientRect());
      }
    }
    return rects.filter(onScreen).slice(0, 500).map(edges);
  }

  // The page's corner on the screen, and its zoom. The window's own frame is above the page.
  function viewportPlace() {
    const scale = devicePixelRatio, border = (outerWidth - innerWidth * scale) / 2;
    if (document.visibilityState != "visible") return [0, 0, 1];
    if (Math.abs(border) > 16) return null;
    const side = border < scale ? 0 : border;
    return [screenX + side, screenY + outerHeight - side - innerHeight * scale, scale];
  }

  // The title and the address are drawn in the window's frame.
  function frameShowing(_, texts) {
    const address = location.href.replace(/(%[0-9a-f]{2})+/gi, codes => {
      try { return decodeURIComponent(codes) } catch { return codes }
    });
    const said = [document.title, address, address.replaceAll("+", " ")];
    if (!texts.some(each => said.some(text => shows(text, each, false)))) return [];
    return [[screenX, screenY, screenX + outerWidth, Math.ceil(viewportPlace()[1])]];
  }

  function within(root, point) {
    const found = point ? root.elementFromPoint(...point) : root.activeElement;
    // A component with nothing of its own there answers with itself.
    return found == root.host ? null : found;
  }

  function contentPlace(frame) {
    const rect = frame.getBoundingClientRect(), style = getComputedStyle(frame);
    const scale = rect.width / frame.offsetWidth || 1;
    return [
      rect.left + (frame.clientLeft + parseFloat(style.paddingLeft)) * scale,
      rect.top + (frame.clientTop + parseFloat(style.paddingTop)) * scale,
      scale,
    ];
  }

  return {
    describe, boxesShowing, viewportPlace, frameShowing, within, contentPlace,
    holds: (_, x, y) => x >= 0 && y >= 0 && x < innerWidth && y < innerHeight,
    hasFocus: () => document.hasFocus(),
    isVisible: () => document.visibilityState == "visible",
    frameOwner: (_, index) => [...nodes(document, 0)]
      .filter(each => each.matches("iframe,frame") && onScreen(each.getBoundingClientRect()))[index],
  };
})()
