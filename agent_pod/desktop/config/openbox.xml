<?xml version="1.0" encoding="UTF-8"?>
<!-- One workspace, no animation, and no binding that takes a key or a click from an application. -->
<openbox_config xmlns="http://openbox.org/3.4/rc">
  <focus><focusNew>yes</focusNew><followMouse>no</followMouse></focus>
  <placement><policy>Smart</policy><center>yes</center></placement>
  <theme>
    <name>Clearlooks</name>
    <titleLayout>LMC</titleLayout>
    <keepBorder>no</keepBorder>
    <animateIconify>no</animateIconify>
  </theme>
  <desktops><number>1</number></desktops>
  <keyboard>
    <!-- Typing remaps spare keys; bindings must not lapse meanwhile. -->
    <rebindOnMappingNotify>no</rebindOnMappingNotify>
    <keybind key="C-A-t">
      <action name="Execute"><command>xterm -name terminal -fa Monospace -fs 11 -geometry 100x28</command></action>
    </keybind>
    <keybind key="C-A-e"><action name="Execute"><command>mousepad</command></action></keybind>
    <keybind key="C-A-b">
      <action name="Execute"><command>sh -c 'exec "$BROWSER" --new-window about:blank'</command></action>
    </keybind>
    <keybind key="A-F4"><action name="Close"/></keybind>
    <keybind key="A-Tab">
      <action name="NextWindow">
        <dialog>none</dialog>
        <bar>no</bar>
        <finalactions><action name="Focus"/><action name="Raise"/></finalactions>
      </action>
    </keybind>
  </keyboard>
  <mouse>
    <context name="Client">
      <mousebind button="Left" action="Press"><action name="Focus"/><action name="Raise"/></mousebind>
      <mousebind button="Middle" action="Press"><action name="Focus"/><action name="Raise"/></mousebind>
      <mousebind button="Right" action="Press"><action name="Focus"/><action name="Raise"/></mousebind>
    </context>
    <context name="Titlebar">
      <mousebind button="Left" action="Press"><action name="Focus"/><action name="Raise"/></mousebind>
      <mousebind button="Left" action="Drag"><action name="Move"/></mousebind>
      <mousebind button="Left" action="DoubleClick"><action name="ToggleMaximize"/></mousebind>
    </context>
    <context name="Top Bottom Left Right TLCorner TRCorner BLCorner BRCorner">
      <mousebind button="Left" action="Drag"><action name="Resize"/></mousebind>
    </context>
    <context name="Maximize">
      <mousebind button="Left" action="Click"><action name="ToggleMaximize"/></mousebind>
    </context>
    <context name="Close">
      <mousebind button="Left" action="Click"><action name="Close"/></mousebind>
    </context>
  </mouse>
  <applications>
    <application class="*"><focus>yes</focus></application>
    <!-- Dialogs have another type, and Openbox leaves a window of a fixed size alone. -->
    <application type="normal"><maximized>yes</maximized></application>
    <application role="pop-up"><maximized>no</maximized></application>
    <application name="terminal"><maximized>no</maximized></application>
    <application role="browser"><maximized>yes</maximized><decor>no</decor></application>
  </applications>
</openbox_config>
