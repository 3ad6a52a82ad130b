package topology

import (
	"net"
	"slices"
	"unique"

	"github.com/cqlguard/cqlguard/internal/route"
)

// view is an immutable picture of the cluster. Replicas in its placements index
// nodes, and those past its end are members that the driver does not connect to.
type view struct {
	nodes     []*Node
	distances []int
	nearest   []int // the nodes at the least distance
	remote    []int // the nodes in other data centres
	byAddress map[string]*Node
	keyspaces map[string]*route.Placement // by replication
	tables    map[unique.Handle[tableName]]*route.Placement

	remoteReplicas bool
	guessedDC      bool // the local data centre is only that of the contact points
}

// publish is called with mu held.
func (t *Topology) publish() {
	v := &view{nodes: slices.Clone(t.nodes), byAddress: map[string]*Node{}, remoteReplicas: t.config.Locality.RemoteReplicas}
	index := nodeIndex{}
	for i, node := range v.nodes {
		v.byAddress[node.Address] = node
		index[node.Host.HostID()] = i
		for _, ip := range node.addresses() {
			index[ip.String()] = i
		}
	}
	v.keyspaces, v.tables = t.placeKeyspaces(index, len(v.nodes)), t.placeTables(index, len(v.nodes))

	locality := t.config.Locality
	if locality.DC == "" {
		locality.DC = t.contactDC()
		v.guessedDC = true
	}
	for i, node := range v.nodes {
		v.distances = append(v.distances, locality.distance(node.Host.DataCenter(), node.Host.Rack()))
		if v.distances[i] == remote {
			v.remote = append(v.remote, i)
		}
	}
	for distance := near; distance <= remote && len(v.nearest) == 0; distance++ {
		for i, d := range v.distances {
			if d == distance {
				v.nearest = append(v.nearest, i)
			}
		}
	}
	for address, load := range t.loads {
		if v.byAddress[address] == nil && load.Sockets.Load() == 0 && len(t.loads) > 4*len(v.nodes)+64 {
			delete(t.loads, address)
		}
	}
	t.view.Store(v)
}

// nodeIndex finds a node's number by its host id or any of its addresses.
type nodeIndex map[string]int

func (index nodeIndex) find(otherwise int, names ...string) int {
	for _, name := range names {
		if i, ok := index[name]; ok && name != "" {
			return i
		}
	}
	return otherwise
}

// contactDC returns the data centre of the contact points, if they all lie in one.
func (t *Topology) contactDC() (dc string) {
	for _, node := range t.nodes {
		isContact := func(ip net.IP) bool { return slices.ContainsFunc(t.contacts, ip.Equal) }
		if !isContact(node.Host.ConnectAddress()) && !slices.ContainsFunc(node.addresses(), isContact) {
			continue
		}
		if dc != "" && dc != node.Host.DataCenter() {
			return ""
		}
		dc = node.Host.DataCenter()
	}
	return dc
}

func (v *view) placement(table Table) *route.Placement {
	if v.tables != nil {
		return v.tables[table.name]
	}
	return v.keyspaces[table.replication]
}

// Range is a run of tokens, or of YCQL hashes, with the nodes that hold it.
type Range struct {
	First, Last int64   // inclusive
	Replicas    []*Node // those that can be reached, a leader first
}

// Ranges returns a table's ranges in order, or nil if its placement is unknown.
func (t *Topology) Ranges(table Table) []Range {
	v := t.view.Load()
	var ranges []Range
	for _, r := range v.placement(table).Ranges() {
		var replicas []*Node
		for _, i := range r.Replicas {
			if i < len(v.nodes) {
				replicas = append(replicas, v.nodes[i])
			}
		}
		ranges = append(ranges, Range{r.First, r.Last, replicas})
	}
	return ranges
}
