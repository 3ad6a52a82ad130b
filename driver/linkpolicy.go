package driver

import (
	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/changes"
	"github.com/cqlguard/cqlguard/internal/topology"
)

// linkPolicy is a link as the driver's host policy. The shared link tells the
// topology, and the caller's own policy, what the driver learns of hosts.
type linkPolicy link

func (p *linkPolicy) custom(notify func(HostSelectionPolicy)) {
	if custom := p.connector.policy.custom; p.shared && custom != nil {
		notify(custom)
	}
}

func (p *linkPolicy) Init(*gocql.Session) {
	p.custom(func(custom HostSelectionPolicy) {
		custom.Init(newSession(p.cluster.Borrow(p.connector.cfg.Keyspace), &p.connector.cfg))
	})
}

func (p *linkPolicy) AddHost(host *HostInfo) { p.AddHosts([]*HostInfo{host}) }

func (p *linkPolicy) AddHosts(hosts []*HostInfo) {
	var found []topology.Host
	for _, host := range hosts {
		p.hosts.Store(host.ConnectAddressAndPort(), host)
		found = append(found, host)
	}
	if p.shared {
		p.cluster.Topology.Add(found...)
	}
	p.custom(func(custom HostSelectionPolicy) {
		if bulk, ok := custom.(interface{ AddHosts([]*HostInfo) }); ok && len(hosts) > 1 {
			bulk.AddHosts(hosts)
			return
		}
		for _, host := range hosts {
			custom.AddHost(host)
		}
	})
}

func (p *linkPolicy) RemoveHost(host *HostInfo) {
	p.hosts.CompareAndDelete(host.ConnectAddressAndPort(), host)
	if p.shared {
		p.cluster.Topology.Remove(host)
	}
	p.custom(func(custom HostSelectionPolicy) { custom.RemoveHost(host) })
}

func (p *linkPolicy) HostUp(host *HostInfo) {
	if ready := p.connector.policy.ready; ready != nil {
		ready.up.Store(true)
	}
	p.custom(func(custom HostSelectionPolicy) { custom.HostUp(host) })
}

func (p *linkPolicy) HostDown(host *HostInfo) {
	p.cluster.Topology.Suspect()
	p.custom(func(custom HostSelectionPolicy) { custom.HostDown(host) })
}

func (p *linkPolicy) SetPartitioner(partitioner string) {
	p.cluster.Topology.Suspect() // the driver has read the ring again
	p.custom(func(custom HostSelectionPolicy) { custom.SetPartitioner(partitioner) })
}

func (p *linkPolicy) KeyspaceChanged(event KeyspaceUpdateEvent) {
	p.custom(func(custom HostSelectionPolicy) { custom.KeyspaceChanged(event) })
}

func (p *linkPolicy) IsLocal(*HostInfo) bool { return true }

// Ready lets CreateSession return before every host has answered, if the caller's policy says so.
func (p *linkPolicy) Ready() bool {
	plan := p.connector.policy
	if plan.ready != nil {
		return p.shared && plan.ready.Ready()
	}
	ready, ok := plan.custom.(ReadyPolicy)
	return p.shared && ok && ready.Ready()
}

func (p *linkPolicy) Pick(query gocql.ExecutableQuery) NextHost {
	if pin, ok := query.Context().Value(pinnedKey{}).(*pinned); ok {
		return pin.next
	}
	// The rest serves the session that Raw gives out. Any of its requests may be a write.
	changes.Table{}.Record()
	picker := p.cluster.Topology.Pick(topology.Route{})
	next := picker.Next
	if custom := p.connector.policy.custom; custom != nil {
		nodes := customNodes{topology: p.cluster.Topology, next: custom.Pick(query)}
		next = func() *topology.Node {
			node, _ := nodes.Next()
			return node
		}
	}
	return func() SelectedHost {
		node := next()
		if node == nil {
			return nil
		}
		return (*chosenHost)((*link)(p).host(node))
	}
}
