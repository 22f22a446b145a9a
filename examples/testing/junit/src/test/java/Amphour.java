import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** Runs the amphour on the PATH for each test, with these further flags. */
final class Amphour implements BeforeEachCallback, AfterEachCallback {
    private static final HttpClient HTTP =
            HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    private final List<String> flags;
    private Process process;
    private JsonObject ready;

    Amphour(String... flags) {
        this.flags = List.of(flags);
    }

    @Override
    public void beforeEach(ExtensionContext context) throws Exception {
        Path directory = Files.createTempDirectory("amphour-ready-");
        Path readyFile = directory.resolve("ready.json");
        Path log = directory.resolve("log");
        var command = new ArrayList<>(List.of("amphour", "serve", "--ephemeral"));
        command.addAll(List.of("--exit-with-parent", "--listen=127.0.0.1:0"));
        command.add("--ready-file=" + readyFile);
        command.addAll(flags);
        try {
            process = new ProcessBuilder(command).redirectError(log.toFile()).start();
            Instant deadline = Instant.now().plusSeconds(60);
            while (!Files.exists(readyFile)) {
                if (!process.isAlive() || Instant.now().isAfter(deadline)) {
                    throw new IOException("amphour could not start: " + Files.readString(log));
                }
                Thread.sleep(1);
            }
            ready = JsonParser.parseString(Files.readString(readyFile)).getAsJsonObject();
        } finally {
            for (Path path : List.of(readyFile, log, directory)) {
                Files.deleteIfExists(path);
            }
        }
    }

    @Override
    public void afterEach(ExtensionContext context) throws InterruptedException {
        if (process != null) {
            process.destroy();
            process.waitFor();
        }
    }

    String bootstrapServers() {
        return ready.get("kafka").getAsString();
    }

    /** Reads a route under /_test/. */
    JsonElement get(String route) throws IOException, InterruptedException {
        return send(request(route));
    }

    /** Sends JSON to a route under /_test/. */
    JsonElement post(String route, String json) throws IOException, InterruptedException {
        var body = HttpRequest.BodyPublishers.ofString(json);
        return send(request(route).header("Content-Type", "application/json").POST(body));
    }

    /** Clears "faults" or "requests". */
    void delete(String route) throws IOException, InterruptedException {
        send(request(route).DELETE());
    }

    private HttpRequest.Builder request(String route) {
        String address = ready.get("http").getAsString();
        return HttpRequest.newBuilder(URI.create("http://" + address + "/_test/" + route));
    }

    private JsonElement send(HttpRequest.Builder request) throws IOException, InterruptedException {
        var response = HTTP.send(request.build(), HttpResponse.BodyHandlers.ofString());
        if (response.statusCode() >= 400) {
            throw new IOException(response.body());
        }
        return JsonParser.parseString(response.body());
    }
}
