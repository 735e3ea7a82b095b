import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.sun.jersey.api.json.JSONJAXBContext;
import java.io.*;
import java.lang.management.ManagementFactory;
import java.nio.file.*;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.net.NodeBase;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.authorize.AccessControlList;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.event.*;
import org.apache.hadoop.yarn.exceptions.YarnException;
import org.apache.hadoop.yarn.security.*;
import org.apache.hadoop.yarn.server.resourcemanager.*;
import org.apache.hadoop.yarn.server.resourcemanager.placement.*;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.RMAppImpl;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.*;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.*;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.*;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.*;
import org.apache.hadoop.yarn.server.resourcemanager.webapp.JAXBContextResolver;
import org.apache.hadoop.yarn.server.resourcemanager.webapp.dao.*;

/**
 * Plays each scene on standard input against a fresh FairScheduler, and writes one outcome a
 * line. The ResourceManager around it is initialised but never started, so it has no threads or
 * sockets, and the scheduler acts only when it is called. peer.go describes the JSON.
 */
public class Peer {
  static final ObjectMapper JSON = new ObjectMapper();
  static final String GPU = "yarn.io/gpu";

  final RMContextImpl context;
  final FairScheduler scheduler = new FairScheduler();
  final List<RMNode> nodes = new ArrayList<>();
  final List<FSAppAttempt> apps = new ArrayList<>();

  /** Always exits, because Hadoop leaves timer threads that would keep the JVM alive. */
  public static void main(String[] args) {
    int status = 1;
    try {
      playAll();
      status = 0;
    } catch (Throwable failure) {
      failure.printStackTrace();
    }
    System.exit(status);
  }

  static void playAll() throws Exception {
    DefaultMetricsSystem.setMiniClusterMode(true);
    Configuration base = new YarnConfiguration();
    ResourceManager rm = new ResourceManager() {
      @Override
      protected Dispatcher createDispatcher() {
        return new AsyncDispatcher() {
          @Override
          public EventHandler<Event> getEventHandler() {
            return event -> {};
          }
        };
      }
    };
    rm.init(base);
    JSONJAXBContext rest = (JSONJAXBContext) new JAXBContextResolver().getContext(SchedulerTypeInfo.class);
    for (var scenes = JSON.readerFor(JsonNode.class).<JsonNode>readValues(System.in); scenes.hasNext(); ) {
      System.out.println(new Peer((RMContextImpl) rm.getRMContext()).play(scenes.next(), base, rest));
    }
  }

  Peer(RMContextImpl context) {
    this.context = context;
    QueueMetrics.clearQueueMetrics();
    YarnAuthorizationProvider.destroy();
    context.getRMApps().clear();
    context.setScheduler(scheduler);
    scheduler.setRMContext(context);
  }

  ObjectNode play(JsonNode scene, Configuration base, JSONJAXBContext rest) throws Exception {
    ObjectNode outcome = JSON.createObjectNode();
    Configuration conf = new Configuration(base);
    byte[] text = scene.hasNonNull("file") ? scene.get("file").binaryValue() : new byte[0];
    Path file = Files.write(Path.of("allocations.xml").toAbsolutePath(), text);
    conf.set("yarn.scheduler.fair.allocation.file", file.toString());
    scene.path("settings").fields().forEachRemaining(s -> conf.set("yarn.scheduler.fair." + s.getKey(), s.getValue().asText()));
    try {
      scheduler.init(conf);
    } catch (RuntimeException refusal) {
      Throwable cause = refusal;
      while (cause.getCause() != null) cause = cause.getCause();
      return outcome.put("refusal", cause.toString());
    }
    if (scene.path("placed").asBoolean()) openRoot(conf);
    for (JsonNode capacity : scene.path("nodes")) addNode(resource(capacity));
    ArrayNode queues = outcome.putArray("queues");
    for (JsonNode app : scene.path("apps")) queues.add(addApp(app, scene.path("placed").asBoolean(), conf));
    scheduler.update();
    if (scene.hasNonNull("churn")) return outcome.put("rate", churn(scene.get("churn")));

    ArrayNode grants = outcome.putArray("grants");
    for (int i = 0; i < scene.path("offers").asInt(); i++) {
      ArrayNode granted = grants.addArray();
      for (RMContainer c : offer(nodes.get(i % nodes.size()))) {
        granted.addObject().put("app", indexOf(c)).put("ask", c.getAllocatedPriority().getPriority());
      }
    }
    StringWriter report = new StringWriter();
    rest.createJSONMarshaller().marshallToJSON(new SchedulerTypeInfo(new FairSchedulerInfo(scheduler)), report);
    return outcome.set("report", JSON.readTree(report.toString()));
  }

  static Resource resource(JsonNode amount) {
    Resource resource = Resource.newInstance(amount.get("memoryMB").asLong(), amount.get("vCores").asInt());
    if (amount.get("gpus").asLong() > 0) resource.setResourceValue(GPU, amount.get("gpus").asLong());
    return resource;
  }

  static int indexOf(RMContainer c) {
    return c.getApplicationAttemptId().getApplicationId().getId() - 1;
  }

  void openRoot(Configuration conf) throws IOException {
    var everybody = Map.of(AccessType.SUBMIT_APP, new AccessControlList("*"));
    var root = new PrivilegedEntity(PrivilegedEntity.EntityType.QUEUE, "root");
    YarnAuthorizationProvider.getInstance(conf)
        .setPermission(List.of(new Permission(root, everybody)), UserGroupInformation.getCurrentUser());
  }

  void addNode(Resource capacity) {
    String host = "node" + nodes.size();
    RMNode node = new RMNodeImpl(NodeId.newInstance(host, 1), context, host, 1, 2, new NodeBase(host, "/rack"), capacity, "");
    nodes.add(node);
    scheduler.handle(new NodeAddedSchedulerEvent(node));
  }

  /** Returns the application's queue, or "" if it is rejected. */
  String addApp(JsonNode app, boolean placed, Configuration conf) {
    ApplicationId id = ApplicationId.newInstance(1, apps.size() + 1);
    ApplicationAttemptId attempt = ApplicationAttemptId.newInstance(id, 1);
    String user = app.get("user").asText(), queue = app.get("queue").asText();
    var submission = ApplicationSubmissionContext.newInstance(id, "", queue, Priority.newInstance(0), null, true, false, 1, null);
    apps.add(null);
    ApplicationPlacementContext placement;
    try {
      placement = placed ? new ApplicationPlacementContext(queue) : context.getQueuePlacementManager().placeApplication(submission, user);
    } catch (YarnException rejected) {
      return "";
    }
    if (placement == null) return "";
    context.getRMApps().put(id, new RMAppImpl(id, context, conf, "", user, queue, submission, scheduler, null, 0, "", Set.of(), null));
    scheduler.handle(new AppAddedSchedulerEvent(id, placement.getQueue(), user, placement));
    if (!scheduler.getSchedulerApplications().containsKey(id)) return "";
    scheduler.handle(new AppAttemptAddedSchedulerEvent(attempt, false));
    FSAppAttempt added = scheduler.getSchedulerApp(attempt);
    apps.set(apps.size() - 1, added);
    int priority = 0;
    for (JsonNode size : app.path("asks")) ask(added, ++priority, resource(size), 1);
    return added.getQueueName();
  }

  /** Goes around allocate(), whose signing of container tokens is not scheduling. */
  static void ask(FSAppAttempt app, int priority, Resource size, int count) {
    app.updateResourceRequests(List.of(ResourceRequest.newInstance(Priority.newInstance(priority), "*", size, count)));
  }

  List<RMContainer> offer(RMNode node) {
    var tracked = scheduler.getSchedulerNode(node.getNodeID());
    List<RMContainer> before = tracked.getCopiedListOfRunningContainers();
    scheduler.handle(new NodeUpdateSchedulerEvent(node));
    List<RMContainer> granted = tracked.getCopiedListOfRunningContainers();
    granted.removeIf(c -> before.stream().anyMatch(old -> old == c));
    return granted;
  }

  /** Counts this thread's time alone, which leaves out the collector and the compiler. */
  double churn(JsonNode churn) {
    Deque<List<RMContainer>> running = new ArrayDeque<>();
    double rate = 0;
    for (String phase : List.of("warmUpSeconds", "seconds")) {
      double start = cpuSeconds();
      long granted = 0;
      while (cpuSeconds() - start < churn.get(phase).asDouble()) granted += round(churn, running);
      rate = granted / (cpuSeconds() - start);
    }
    return rate;
  }

  static double cpuSeconds() {
    return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() / 1e9;
  }

  int round(JsonNode churn, Deque<List<RMContainer>> running) {
    for (FSAppAttempt app : apps) ask(app, 1, resource(churn.get("size")), churn.get("backlog").asInt());
    int granted = 0, alive = churn.get("lifetime").asInt() * nodes.size();
    for (int i = 0; i < nodes.size(); i++) {
      if (i % (nodes.size() / 2) == 0) scheduler.update();
      if (running.size() == alive) running.remove().forEach(this::finish);
      running.add(offer(nodes.get(i)));
      granted += running.getLast().size();
    }
    return granted;
  }

  void finish(RMContainer c) {
    var status = ContainerStatus.newInstance(c.getContainerId(), ContainerState.COMPLETE, "", 0);
    scheduler.completedContainer(c, status, RMContainerEventType.KILL);
    scheduler.getSchedulerNode(c.getNodeId()).releaseContainer(c.getContainerId(), true);
  }
}
