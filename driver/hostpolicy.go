package driver

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/gocql/gocql"
	"github.com/hailocab/go-hostpool"

	"github.com/cqlguard/cqlguard/driver/internal/adapter"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// HostSelectionPolicy chooses the hosts for each request. A policy of the
// caller's own making is asked about every request, as in gocql. Those that this
// package's constructors return can be reused and compare equal, so they do not
// stop sessions from sharing connections.
type HostSelectionPolicy interface {
	HostStateNotifier
	SetPartitioner
	KeyspaceChanged(KeyspaceUpdateEvent)
	Init(*Session)
	IsLocal(host *HostInfo) bool
	Pick(ExecutableQuery) NextHost
}

// RoundRobinHostPolicy takes the hosts in turn. On its own it turns routing off.
func RoundRobinHostPolicy() HostSelectionPolicy {
	return &basicPolicy{driverPolicy: gocql.RoundRobinHostPolicy()}
}

// DCAwareRoundRobinPolicy prefers one data centre, and replicas within it.
func DCAwareRoundRobinPolicy(localDC string) HostSelectionPolicy {
	return &basicPolicy{gocql.DCAwareRoundRobinPolicy(localDC), topology.Locality{DC: localDC}}
}

// RackAwareRoundRobinPolicy prefers one data centre, and within it the replicas of one rack.
func RackAwareRoundRobinPolicy(localDC string, localRack string) HostSelectionPolicy {
	inner := gocql.RackAwareRoundRobinPolicy(localDC, localRack)
	return &rackPolicy{basicPolicy{inner, topology.Locality{DC: localDC, Rack: localRack}}, inner.(HostTierer)}
}

// HostPoolHostPolicy lets hp choose every host.
func HostPoolHostPolicy(hp hostpool.HostPool) HostSelectionPolicy {
	inner := gocql.HostPoolHostPolicy(hp)
	return &hostPoolPolicy{basicPolicy{driverPolicy: inner}, inner.(hostSetter)}
}

type (
	driverPolicy = gocql.HostSelectionPolicy
	hostTierer   = gocql.HostTierer
	hostSetter   = gocql.SetHosts
)

// basicPolicy is a description. The driver's policy inside it runs only when a
// policy of the caller's delegates to it.
type basicPolicy struct {
	driverPolicy
	locality topology.Locality
}

func (p *basicPolicy) Init(*Session)                 {}
func (p *basicPolicy) Pick(ExecutableQuery) NextHost { return p.driverPolicy.Pick(nil) }

type rackPolicy struct {
	basicPolicy
	hostTierer
}

type hostPoolPolicy struct {
	basicPolicy
	hostSetter
}

type tokenAwareHostPolicy struct {
	HostSelectionPolicy
	remoteReplicas, shuffle bool
}

// TokenAwareHostPolicy prefers the replicas that fallback calls local. As in gocql
// it takes them in ring order, except that it passes over one that is failing.
func TokenAwareHostPolicy(fallback HostSelectionPolicy, opts ...func(*tokenAwareHostPolicy)) HostSelectionPolicy {
	if fallback == nil {
		fallback = RoundRobinHostPolicy()
	}
	p := &tokenAwareHostPolicy{HostSelectionPolicy: fallback}
	for _, opt := range opts {
		opt(p)
	}
	return p
}

// ShuffleReplicas spreads load over the replicas, as the default policy does.
func ShuffleReplicas() func(*tokenAwareHostPolicy) {
	return func(p *tokenAwareHostPolicy) { p.shuffle = true }
}

// NonLocalReplicasFallback tries remote replicas before local hosts that hold no replica.
func NonLocalReplicasFallback() func(policy *tokenAwareHostPolicy) {
	return func(p *tokenAwareHostPolicy) { p.remoteReplicas = true }
}

// Pick runs only as part of a policy of the caller's.
func (p *tokenAwareHostPolicy) Pick(query ExecutableQuery) NextHost {
	var local, remote []*HostInfo
	if r, ok := query.(interface{ replicas() []*topology.Node }); ok {
		for _, node := range r.replicas() {
			if host := node.Host.(*HostInfo); p.IsLocal(host) {
				local = append(local, host)
			} else if p.remoteReplicas {
				remote = append(remote, host)
			}
		}
	}
	if p.shuffle {
		rand.Shuffle(len(local), reflect.Swapper(local))
	}
	replicas, taken := slices.Concat(local, remote), 0
	var rest NextHost
	return func() SelectedHost {
		if taken < len(replicas) {
			taken++
			return adapter.Selected(replicas[taken-1])
		}
		if rest == nil {
			rest = p.HostSelectionPolicy.Pick(query)
		}
		for {
			if host := rest(); host == nil || !slices.Contains(replicas, host.Info()) {
				return host
			}
		}
	}
}

type singleHostReadyPolicy struct {
	HostSelectionPolicy
	up atomic.Bool
}

// SingleHostReadyPolicy lets CreateSession return as soon as one host is connected.
func SingleHostReadyPolicy(p HostSelectionPolicy) *singleHostReadyPolicy {
	return &singleHostReadyPolicy{HostSelectionPolicy: p}
}

func (s *singleHostReadyPolicy) HostUp(host *HostInfo) {
	s.HostSelectionPolicy.HostUp(host)
	s.up.Store(true)
}

func (s *singleHostReadyPolicy) Ready() bool {
	inner, ok := s.HostSelectionPolicy.(ReadyPolicy)
	return s.up.Load() && (!ok || inner.Ready())
}

// hostPlan is what a host policy comes to.
type hostPlan struct {
	locality         topology.Locality
	roundRobin       bool
	ringOrder        bool
	readyWithOneHost bool
	custom           HostSelectionPolicy // set if any part is the caller's own
}

func planHosts(policy HostSelectionPolicy) (plan hostPlan) {
	for part, routed := policy, false; ; {
		switch p := part.(type) {
		case nil:
			return plan
		case *singleHostReadyPolicy:
			part, plan.readyWithOneHost = p.HostSelectionPolicy, true
		case *tokenAwareHostPolicy:
			part, routed, plan.locality.RemoteReplicas = p.HostSelectionPolicy, true, p.remoteReplicas
			plan.ringOrder = !p.shuffle
		case *rackPolicy:
			part = &p.basicPolicy
		case *basicPolicy:
			plan.locality.DC, plan.locality.Rack = p.locality.DC, p.locality.Rack
			plan.roundRobin = !routed && p.locality.DC == ""
			return plan
		default:
			return hostPlan{custom: policy}
		}
	}
}

// describePolicy returns what two policies must agree on to share connections.
func describePolicy(policy HostSelectionPolicy) any {
	plan := planHosts(policy)
	plan.readyWithOneHost = false // it matters only while connecting
	plan.ringOrder = false        // it belongs to each session
	return plan
}
