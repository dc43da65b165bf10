package detect

import "strings"

// labels are words that say what the value after them is: lower case, without spaces or punctuation.
type labels []string

var (
	phoneLabels = labels{
		"phone", "phones", "phoneno", "phonenum", "phonenumber", "phonenumbers", "tel", "telno", "mobile", "mobileno",
		"mobilenumber", "cell", "fax", "hotline", "whatsapp", "msisdn", "contactnumber", "callme", "callus",
		"telefon", "telefono", "celular",
		"电话", "电话号码", "電話", "手机", "手机号", "手机号码", "手機", "座机", "传真", "热线", "致电", "拨打", "联系方式", "客服", "售后",
	}
	cardLabels = labels{"card", "cardno", "cardnumber", "pan", "visa", "卡", "卡号"}
	idLabels   = labels{"id", "idno", "idcard", "idnumber", "身份证", "证号", "证件号", "身份证号码", "证件号码"}
	// serialLabels announce a number that may by chance look like a phone or card number.
	serialLabels = labels{
		"orderid", "orderno", "ordernumber", "trackingno", "trackingnumber", "invoiceno", "invoicenumber",
		"transactionid", "tradeno", "timestamp", "单号", "订单编号", "流水号", "交易号", "时间戳", "amount", "金额", "余额", "成交额",
	}
	passwordLabels = labels{"password", "passwd", "passphrase", "密码", "口令"}
	keyLabels      = labels{
		"apikey", "secret", "secretkey", "accesskey", "privatekey", "accountkey", "appkey", "token",
		"密钥", "秘钥", "令牌",
	}
	// cursorLabels announce tokens that a caller needs in order to go on.
	cursorLabels = labels{"pagetoken", "nexttoken", "continuationtoken", "paginationtoken", "synctoken", "progresstoken", "resumetoken"}
)

// labelReach is how many bytes before a value a label may begin.
const labelReach = 32

var labelPunctuation = charsOf(" \t_-.:=#\"'(*")

// labelled reports whether one of the words stands just before position i, or names the field
// whose value starts there.
func (s *scan) labelled(i int, words labels) bool {
	before := s.text[max(0, i-labelReach):i]
	if labelPunctuation.skip(before, 0) == i {
		before = s.field
	}
	for _, link := range []string{" is ", " at ", " on ", "是", "为"} {
		before = strings.TrimSuffix(before, link)
	}
	for before != "" && labelPunctuation[before[len(before)-1]] {
		before = before[:len(before)-1]
	}
	last := lower(at(before, len(before)-1))
	for _, word := range words {
		if word[len(word)-1] == last && endsWithWord(before, word) {
			return true
		}
	}
	return false
}

// endsWithWord ignores case and punctuation. A short word must not be the tail of another, as in "hotel".
func endsWithWord(text, word string) bool {
	i := len(text)
	for w := len(word); w > 0; i-- {
		switch c := at(text, i-1); {
		case lower(c) == word[w-1]:
			w--
		case !labelPunctuation[c]:
			return false
		}
	}
	return len(word) > 4 || !alnum[word[0]] || isUpper(text[i]) && !isUpper(at(text, i-1)) || !alnum[at(text, i-1)]
}
