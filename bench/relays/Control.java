import java.util.Scanner;

/** What every Java relay shares with the bench. */
class Control {
    /** Answers the bench until it goes away. */
    static void serve() {
        for (var requests = new Scanner(System.in); requests.hasNextLine(); requests.nextLine()) {
            System.out.println(ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos() / 1000);
        }
        System.exit(0);
    }

    /** No fault is injected, so any error means that the run is not the one intended. Never returns. */
    static <T> T fail(Throwable error) {
        error.printStackTrace();
        Runtime.getRuntime().halt(1);
        return null;
    }
}
