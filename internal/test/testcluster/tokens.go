package testcluster

import "math/rand/v2"

const tokensPerNode = 16

// spreadTokens gives each node an equal share of the ring, in ranges of irregular
// size and order so that wrong routing is not right by symmetry. The result is the
// same on every run.
func spreadTokens(nodes int) [][]int64 {
	type tokenRange struct {
		node   int
		weight uint64
	}
	rng := rand.New(rand.NewPCG(1, 2))
	var ranges []tokenRange
	totals := make([]uint64, nodes)
	for node := range nodes {
		for range tokensPerNode {
			weight := 100 + rng.Uint64N(900)
			totals[node] += weight
			ranges = append(ranges, tokenRange{node, weight})
		}
	}
	rng.Shuffle(len(ranges), func(i, j int) { ranges[i], ranges[j] = ranges[j], ranges[i] })

	tokens := make([][]int64, nodes)
	share := ^uint64(0) / uint64(nodes)
	position := rng.Uint64()
	for _, r := range ranges {
		position += share / totals[r.node] * r.weight
		tokens[r.node] = append(tokens[r.node], int64(position))
	}
	return tokens
}
