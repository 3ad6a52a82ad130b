package testcluster

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"text/template"
)

//go:embed cassandra.yaml.tmpl
var yamlTemplate string

const logback = `<configuration>
  <appender name="OUT" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%-5level [%thread] %date{ISO8601} %logger{0} - %msg%n</pattern></encoder>
  </appender>
  <root level="INFO"><appender-ref ref="OUT"/></root>
</configuration>
`

// openPackages are the JDK internals that Cassandra reaches into.
var openPackages = []string{
	"java.base/java.io",
	"java.base/java.lang",
	"java.base/java.lang.module",
	"java.base/java.lang.reflect",
	"java.base/java.math",
	"java.base/java.net",
	"java.base/java.nio",
	"java.base/java.util",
	"java.base/java.util.concurrent",
	"java.base/java.util.concurrent.atomic",
	"java.base/jdk.internal.loader",
	"java.base/jdk.internal.math",
	"java.base/jdk.internal.misc",
	"java.base/jdk.internal.module",
	"java.base/jdk.internal.ref",
	"java.base/jdk.internal.reflect",
	"java.base/jdk.internal.util.jar",
	"java.base/sun.nio.ch",
	"java.rmi/sun.rmi.registry",
	"java.rmi/sun.rmi.server",
	"java.sql/java.sql",
	"jdk.management/com.sun.management.internal",
}

// configure makes a node's folder and writes its configuration there.
func (r *ring) configure(node int, tokens []int64) error {
	tmpl, err := template.New("cassandra.yaml").Parse(yamlTemplate)
	if err != nil {
		return err
	}
	var yaml bytes.Buffer
	err = tmpl.Execute(&yaml, struct {
		spec
		endpoint
		Host, Keystore string
		StoragePort    int
		Tokens         []int64
		Masking        bool
	}{r.spec, r.endpoint, r.endpoint.Hosts[node], r.keystore(), r.storagePort, tokens, r.spec.Install.Release == cassandra50})
	if err != nil {
		return err
	}
	dir := r.nodeDir(node)
	return errors.Join(
		os.MkdirAll(filepath.Join(dir, "triggers"), 0o700),
		os.WriteFile(filepath.Join(dir, "cassandra.yaml"), yaml.Bytes(), 0o600),
		os.WriteFile(filepath.Join(dir, "logback.xml"), []byte(logback), 0o600),
	)
}

func (r *ring) javaCommand(node int) []string {
	dir, lib := r.nodeDir(node), r.spec.Install.Lib
	config := url.URL{Scheme: "file", Path: filepath.Join(dir, "cassandra.yaml")}
	command := []string{
		r.spec.Install.Java,
		"-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-XX:-UsePerfData", "-XX:+ExitOnOutOfMemoryError",
		"-javaagent:" + filepath.Join(lib, r.spec.Install.Release.Agent),
		"-cp", filepath.Join(lib, "*"),
		"-Djava.net.preferIPv4Stack=true",
		// Native libraries are unpacked here, and a killed JVM does not remove them.
		"-Djava.io.tmpdir=" + dir,
		"-Djna.tmpdir=" + dir,
		"-Dlogback.configurationFile=" + filepath.Join(dir, "logback.xml"),
		"-Dcassandra-foreground=yes",
		"-Dcassandra.config=" + config.String(),
		"-Dcassandra.storagedir=" + dir,
		"-Dcassandra.triggers_dir=" + filepath.Join(dir, "triggers"),
		// Tokens are fixed and readiness is probed, so the nodes need not wait for gossip.
		"-Dcassandra.allow_unsafe_join=true",
		"-Dcassandra.consistent.rangemovement=false",
		"-Dcassandra.ring_delay_ms=1000",
		"-Dcassandra.skip_wait_for_gossip_to_settle=0",
		// This follows the ring delay by default. Were it that short, gossip would evict a
		// slowly starting peer and push no schema change to it afterwards.
		"-Dcassandra.gossip_quarantine_delay_ms=600000",
		"-Dcassandra.superuser_setup_delay_ms=1000",
		fmt.Sprint("-Dcassandra.system_auth.default_rf=", r.spec.Nodes),
		// The data never has to survive the operating system.
		"-Dcassandra.skip_sync=true",
		// Commit log replay skips the writes to tables whose schema was not flushed.
		fmt.Sprint("-Dcassandra.test.flush_local_schema_changes=", r.spec.Durable),
	}
	if !r.spec.Optimised {
		command = append(command, "-XX:TieredStopAtLevel=1")
	}
	for _, pkg := range openPackages {
		command = append(command, "--add-opens="+pkg+"=ALL-UNNAMED")
	}
	return append(command, "org.apache.cassandra.service.CassandraDaemon")
}
