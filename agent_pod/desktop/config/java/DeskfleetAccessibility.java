/**
 * Starts the ATK wrapper where it can run. If the wrapper itself were named as an assistive
 * technology, a Java that cannot load it would open no window.
 *
 * The class is kept compiled, since an application's Java loads it as it starts and may have no
 * compiler. A test compares it with this source. After a change:
 * javac --release 8 -g:none DeskfleetAccessibility.java
 */
public class DeskfleetAccessibility {
    public DeskfleetAccessibility() {
        try {
            // The wrapper needs this, but finds that out only once it has half started.
            Class.forName("java.lang.management.ManagementFactory");
            Class.forName("org.GNOME.Accessibility.AtkWrapper").getConstructor().newInstance();
        } catch (Throwable missing) {
            // The application runs, and its labels cannot be read.
        }
    }
}
