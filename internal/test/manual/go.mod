module github.com/cqlguard/cqlguard/internal/test/manual

go 1.26.0

require (
	github.com/cqlguard/cqlguard v0.0.0
	github.com/yuin/goldmark v1.8.8
	mvdan.cc/sh/v3 v3.15.0
)

require (
	github.com/agnivade/levenshtein v1.2.1 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
)

replace github.com/cqlguard/cqlguard => ../../../
