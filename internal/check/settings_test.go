package check

import (
	"reflect"
	"testing"

	"github.com/cqlguard/cqlguard/guard"
)

// fill gives each map and slice inside v one element.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fill(value)
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		element := reflect.New(v.Type().Elem()).Elem()
		fill(element)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.Zero(v.Type().Key()), element)
	}
}

// changeEach changes the settings inside a filled value in place, one at a time, and calls changed after each.
func changeEach(t *testing.T, v reflect.Value, path string, changed func(path string)) {
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[guard.Limit]():
		v.Set(reflect.ValueOf(guard.Above(1)))
	case kind == reflect.Func || kind == reflect.Pointer || path == ".Custom.Fix":
		return // the hooks belong to one session
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			changeEach(t, value, path+"."+field.Name, changed)
		}
		return
	case kind == reflect.Slice:
		changeEach(t, v.Index(0), path, changed)
		return
	case kind == reflect.Map:
		key, element := v.MapKeys()[0], reflect.New(v.Type().Elem()).Elem()
		element.Set(v.MapIndex(key))
		changeEach(t, element, path, func(path string) {
			v.SetMapIndex(key, element)
			changed(path)
		})
		return
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString("x")
	case v.CanInt():
		v.SetInt(1)
	case v.CanFloat():
		v.SetFloat(1)
	default:
		t.Fatalf("%s: this test cannot change a %v", path, kind)
	}
	changed(path)
}

func TestEveryFieldOfAPolicyIsComparedAndCopied(t *testing.T) {
	var policy guard.Policy
	value := reflect.ValueOf(&policy).Elem()
	fill(value)
	before := clone(policy)
	changeEach(t, value, "", func(path string) {
		if same(&before, &policy) {
			t.Errorf("same overlooks Policy%s, or clone shares it", path)
		}
		before = clone(policy)
		if !same(&before, &policy) {
			t.Errorf("clone drops Policy%s", path)
		}
	})
}
