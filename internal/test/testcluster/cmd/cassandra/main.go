// Command cassandra keeps the shared test cluster running.
//
//	cassandra [-nodes 1|3] [-optimised]                     until interrupted
//	cassandra [-nodes 1|3] [-optimised] -- command args...  while the command runs
//
// It prints the cluster's address as CQLGUARD_HOSTS=.... A command gets that
// variable in its environment, and its exit status is passed on.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/cqlguard/cqlguard/internal/test/testcluster"
)

func main() {
	opts := testcluster.Options{Progress: os.Stderr}
	flag.IntVar(&opts.Nodes, "nodes", 3, "number of nodes, 1 or 3")
	flag.BoolVar(&opts.Optimised, "optimised", false, "hold the benchmarks' cluster, whose JVMs use the optimising compiler")
	flag.Parse()
	err := run(opts, flag.Args())
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			os.Exit(128 + int(status.Signal()))
		}
		os.Exit(exit.ExitCode())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(opts testcluster.Options, command []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cluster, err := testcluster.Join(ctx, opts)
	if err != nil {
		return err
	}
	defer func() { _ = cluster.Close() }()

	addrs := cluster.Hosts()
	for i, host := range addrs {
		addrs[i] = net.JoinHostPort(host, strconv.Itoa(cluster.Port()))
	}
	setting := testcluster.HostsEnv + "=" + strings.Join(addrs, ",")
	fmt.Println(setting)
	if len(command) == 0 {
		<-ctx.Done()
		return nil
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), setting)
	return cmd.Run()
}
