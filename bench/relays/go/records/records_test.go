package records

import (
	"slices"
	"testing"
)

func split(batch string) (taken []string, err error) {
	err = new(Splitter).Split([]byte(batch), func(key, record []byte) {
		taken = append(taken, string(key), string(record))
	})
	return taken, err
}

func TestCutsRecordsAndFindsTheirKeys(t *testing.T) {
	first, second := `{"a": {"resourceId": "x"}, "resourceId": "k"}`, `{"resourceId": "\u00e9"}`
	taken, err := split(`{"other": [{}], "records": [ ` + first + ` , ` + second + ` ]}`)
	if err != nil || !slices.Equal(taken, []string{"k", first, "é", second}) {
		t.Fatal(taken, err)
	}
}

func TestRefusesWhatIsNotJSON(t *testing.T) {
	for _, batch := range []string{
		`{"records":[{"a":{"b":tru}}]}`,
		`{"records":[{"a":["\x"]}]}`,
		"{\"records\":[{\"a\":\"\xff\"}]}",
		`{"records":[{"a":1},]}`,
		`{"records":[{"a":1}]`,
		`{"records":[]} 1`,
	} {
		if _, err := split(batch); err == nil {
			t.Error("took", batch)
		}
	}
}
